# Monocrystalline solar cells to polycrystalline ones.
defaults:
  - _bench.yaml
  - _bench_probes.yaml

data:
  kind: solar
  source: solar:mono
  targets: ["solar:poly"]
train:
  epochs: 4
  hflip: true
