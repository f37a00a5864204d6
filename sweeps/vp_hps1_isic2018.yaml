defaults:
  - _vp_hps1.yaml
  - data: isic2018

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
