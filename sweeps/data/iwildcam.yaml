# @package _global_
data:
  source: iwildcam:train
  targets: ["iwildcam:val", "iwildcam:test"]
  validation: 0.1
  size: 448
