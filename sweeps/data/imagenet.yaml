# @package _global_
# For nets that were pretrained on ImageNet. They have seen its training split, so the source is its validation split.
data:
  source: imagenet:test
  targets: ["imagenet_v2:all"]
  size: 224
  crop: 0.875
  interpolation: bicubic
