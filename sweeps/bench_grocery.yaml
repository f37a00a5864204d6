# Photos of 81 groceries, to photos from other visits to shops.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_unknown.yaml

data:
  kind: grocery
  source: grocery:train
  targets: ["grocery:test", "grocery:val"]
  validation: 0.3
train:
  epochs: 4
  shift: 8
