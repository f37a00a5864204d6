# @package _global_
data:
  source: cifar10:train
  targets: ["cifar10:test", "stl10:train"]
train:
  shift: 4
  hflip: true
