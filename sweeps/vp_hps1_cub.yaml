# The variance-preserving paper's grid search (HPS1) on CUB.
defaults:
  - _vp_hps1.yaml
  - data: cub

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
published:
  Table 1:
    pearson:
      resnet50: {cub: 0.97}
      vp_resnet50: {cub: 1.00}
    spearman:
      resnet50: {cub: 0.82}
      vp_resnet50: {cub: 1.00}
    weighted_kendall:
      resnet50: {cub: 0.40}
      vp_resnet50: {cub: 0.96}
