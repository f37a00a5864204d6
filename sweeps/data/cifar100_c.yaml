# @package _global_
data:
  source: cifar100:train
  targets: ["cifar100:test", "cifar100_c:all"]
  validation: 0.1
train:
  shift: 4
  hflip: true
