# CIFAR-10 to STL-10.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_unknown.yaml

data:
  kind: cifar
  source: cifar10:train
  targets: ["stl10:train"]
  per_class: 300
  validation: 0.2
train:
  epochs: 3
  shift: 8
  hflip: true
