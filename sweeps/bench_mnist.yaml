# MNIST to other digits.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_64.yaml
  - _bench_unknown.yaml

data:
  kind: digits
  source: mnist:train
  targets: ["usps:test", "svhn:test", "semeion:test", "optical_digits:test"]
  per_class: 200
  validation: 0.3
  target_images: 600
train:
  epochs: 3
  shift: 4
search:
  variants:
    resnet10t from scratch:
      model: {name: resnet10t, pretrained: false, zero_head: false}
      train: {epochs: 6, lr: 0.002}
meta:
  kind: photos
  photos: imagenet_sample:train
