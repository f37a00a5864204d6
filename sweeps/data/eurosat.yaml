# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: eurosat:train
  targets: ["eurosat:test"]
  validation: 0.4
  size: 64
train:
  epochs: 500
  shift: 8
  hflip: true
  vflip: true
