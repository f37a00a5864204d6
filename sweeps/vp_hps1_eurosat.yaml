# The variance-preserving paper's grid search (HPS1) on RGB EuroSAT, clean and corrupted.
defaults:
  - _vp_hps1.yaml
  - data: eurosat_c

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  final: true
published:
  Table 1:
    pearson:
      resnet50: {eurosat: -0.12, all corruptions: -0.21}
      vp_resnet50: {eurosat: 0.97, all corruptions: 0.75}
    spearman:
      resnet50: {eurosat: 0.45, all corruptions: -0.37}
      vp_resnet50: {eurosat: 0.95, all corruptions: 0.69}
    weighted_kendall:
      resnet50: {eurosat: 0.23, all corruptions: -0.34}
      vp_resnet50: {eurosat: 0.91, all corruptions: 0.82}
  Table 2:
    balanced_accuracy:
      resnet50 retrained: {eurosat: 82.5, all corruptions: 59.8}
      vp_resnet50: {eurosat: 81.5, all corruptions: 55.5}
      vp_resnet50+: {eurosat: 82.0, all corruptions: 56.4}
