# Objects on a turntable, to other objects of the same kinds.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_64.yaml
  - _bench_unknown.yaml

data:
  kind: objects
  source: objects:side
  targets: ["objects:new_objects", "objects:new_objects_above"]
  per_class: 120
train:
  epochs: 3
  shift: 8
  hflip: true
