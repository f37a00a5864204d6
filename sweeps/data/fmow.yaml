# @package _global_
data:
  source: fmow:train
  targets: ["fmow:val", "fmow:test"]
  validation: 0.1
  size: 224
