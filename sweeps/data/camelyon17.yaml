# @package _global_
data:
  source: camelyon17:train
  targets: ["camelyon17:val", "camelyon17:test"]
  validation: 0.1
  size: 96
