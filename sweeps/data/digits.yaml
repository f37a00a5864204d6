# @package _global_
data:
  source: mnist:train
  targets: ["usps:test", "svhn:test", "mnist_m:test", "semeion:test"]
  validation: 0.1
  mean: [0.5]
  std: [0.5]
meta:
  kind: photos
