# House numbers to handwritten digits. It has no probes, since frozen features tell house numbers apart poorly.
defaults:
  - _bench.yaml

data:
  kind: digits
  source: svhn:train
  targets: ["mnist:test", "usps:test", "semeion:test", "optical_digits:test"]
  size: 64
  per_class: 500
  validation: 0.15
  target_images: 600
train:
  epochs: 4
  shift: 4
search:
  variants:
    resnet10t from scratch:
      model: {name: resnet10t, pretrained: false, zero_head: false}
      train: {epochs: 8, lr: 0.002}
