# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: cifair10:train
  targets: ["cifair10:test"]
  validation: 0.4
  size: 32
train:
  epochs: 500
  shift: 4
  hflip: true
