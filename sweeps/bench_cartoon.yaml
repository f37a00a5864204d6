# PACS's cartoons to its other styles.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_64.yaml

data:
  kind: pacs
  source: pacs:cartoon
  targets: ["pacs:art_painting", "pacs:photo", "pacs:sketch"]
  per_class: 250
  validation: 0.3
  target_images: 600
train:
  epochs: 4
  shift: 4
  hflip: true
