# White blood cells from one laboratory to those from two others.
defaults:
  - _bench.yaml
  - _bench_probes.yaml

data:
  kind: blood
  source: blood:jiangxi
  targets: ["blood:cellavision", "blood:bccd"]
train:
  epochs: 10
  shift: 8
  hflip: true
search:
  variants:
    resnet10t from scratch:
      model: {name: resnet10t, pretrained: false, zero_head: false}
      train: {epochs: 20, lr: 0.002}
