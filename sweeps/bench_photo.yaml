# PACS's photos to its other styles.
defaults:
  - _bench.yaml
  - _bench_probes.yaml
  - _bench_64.yaml
  - _bench_unknown.yaml

data:
  kind: pacs
  source: pacs:photo
  targets: ["pacs:art_painting", "pacs:cartoon", "pacs:sketch"]
  validation: 0.3
  target_images: 600
train:
  epochs: 4
  shift: 4
  hflip: true
