# Polycrystalline solar cells to monocrystalline ones.
defaults:
  - _bench.yaml
  - _bench_probes.yaml

data:
  kind: solar
  source: solar:poly
  targets: ["solar:mono"]
  per_class: 550
train:
  epochs: 3
  hflip: true
