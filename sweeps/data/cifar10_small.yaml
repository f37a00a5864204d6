# @package _global_
# The first 50 training images of each class.
data:
  source: cifar10:first50
  targets: ["cifar10:test"]
  validation: 0
train:
  shift: 4
  hflip: true
