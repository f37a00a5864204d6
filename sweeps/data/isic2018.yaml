# @package _global_
# From the small-data benchmark. The validation share is that of its own split.
data:
  source: isic2018:train
  targets: ["isic2018:test"]
  validation: 0.375
  size: 224
  crop: 1
train:
  epochs: 500
  crop_area: 0.4
  crop_original: true
  hflip: true
  vflip: true
