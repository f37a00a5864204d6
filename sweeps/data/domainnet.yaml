# @package _global_
# Each domain is left out in turn, unless data.holdout names one.
data:
  source: domainnet:all
  size: 224
train:
  crop_area: 0.7
  crop_original: true
  hflip: true
