# @package _global_
data:
  source: tiny_imagenet:train
  targets: ["tiny_imagenet:test", "tiny_imagenet_c:all", "tiny_imagenet_v2:test", "tiny_imagenet_r:test", "tiny_imagenet_a:test"]
  size: 64
train:
  epochs: 250
  shift: 8
  hflip: true
