# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: clamm:train
  targets: ["clamm:test"]
  validation: 0.4
  size: 224
  crop: 1
train:
  epochs: 500
  crop_area: 0.2
  crop_original: true
