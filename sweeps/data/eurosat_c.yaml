# @package _global_
# EuroSAT under the 15 common corruptions, generated here.
data:
  source: eurosat:train
  targets: ["eurosat:test"]
  corrupt: eurosat:test
  corruptions: [common]
  severities: [1, 2, 3, 4, 5]
  validation: 0.4
  size: 64
train:
  epochs: 500
  shift: 8
  hflip: true
  vflip: true
