defaults:
  - _vp_hps1.yaml
  - data: cifair10

data:
  validation: 0
search:
  grid:
    model: [wrn_16_10, vp_wrn_16_10]
