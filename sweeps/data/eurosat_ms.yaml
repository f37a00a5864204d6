# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: eurosat_ms:train
  targets: ["eurosat_ms:test"]
  validation: 0.4
  size: 64
  channels: 13
train:
  epochs: 500
  shift: 8
  hflip: true
  vflip: true
