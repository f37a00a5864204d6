# White blood cells from the BCCD set to those from two other laboratories.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_unknown.yaml

data:
  kind: blood
  source: blood:bccd
  targets: ["blood:cellavision", "blood:jiangxi"]
train:
  epochs: 10
  shift: 8
  hflip: true
