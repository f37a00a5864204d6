# @package _global_
data:
  source: cifar10:train
  targets: ["cifar10_1:test", "stl10:test"]
train:
  shift: 4
  hflip: true
