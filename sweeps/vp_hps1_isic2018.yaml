# The variance-preserving paper's grid search (HPS1) on ISIC 2018.
defaults:
  - _vp_hps1.yaml
  - data: isic2018

data:
  validation: 0
search:
  grid:
    model: [resnet50, vp_resnet50]
published:
  Table 1:
    pearson:
      resnet50: {isic2018: -0.12}
      vp_resnet50: {isic2018: 0.90}
    spearman:
      resnet50: {isic2018: -0.03}
      vp_resnet50: {isic2018: 0.96}
    weighted_kendall:
      resnet50: {isic2018: -0.09}
      vp_resnet50: {isic2018: 0.93}
