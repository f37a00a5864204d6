# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: cub:train
  targets: ["cub:test"]
  validation: 0.33
  size: 224
  crop: 1
train:
  epochs: 200
  crop_area: 0.4
  crop_original: true
  hflip: true
