# @package _global_
data:
  source: cifar10:train
  targets: ["cifar10:test", "stl10:train"]
  corrupt: cifar10:test
  corruptions: [noise]
  severities: [1]
train:
  shift: 4
  hflip: true
