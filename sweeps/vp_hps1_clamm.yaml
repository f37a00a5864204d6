# The variance-preserving paper's grid search (HPS1) on CLaMM.
defaults:
  - _vp_hps1.yaml
  - data: clamm

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
published:
  Table 1:
    pearson:
      resnet50: {clamm: 0.22}
      vp_resnet50: {clamm: 0.99}
    spearman:
      resnet50: {clamm: 0.51}
      vp_resnet50: {clamm: 0.99}
    weighted_kendall:
      resnet50: {clamm: 0.29}
      vp_resnet50: {clamm: 0.96}
