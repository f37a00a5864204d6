# @package _global_
data:
  source: cifar10:train
  targets: ["cifar10:test", "cifar10_c:all"]
  validation: 0.1
train:
  shift: 4
  hflip: true
