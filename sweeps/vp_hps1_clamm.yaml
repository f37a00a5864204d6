defaults:
  - _vp_hps1.yaml
  - data: clamm

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
