# The variance-preserving paper's grid search (HPS1) on multispectral EuroSAT.
defaults:
  - _vp_hps1.yaml
  - data: eurosat_ms

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
published:
  Table 1:
    pearson:
      resnet50: {eurosat_ms: -0.01}
      vp_resnet50: {eurosat_ms: 0.99}
    spearman:
      resnet50: {eurosat_ms: 0.54}
      vp_resnet50: {eurosat_ms: 0.96}
    weighted_kendall:
      resnet50: {eurosat_ms: 0.31}
      vp_resnet50: {eurosat_ms: 0.93}
