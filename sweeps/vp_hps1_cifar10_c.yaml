# The variance-preserving paper's grid search (HPS1) on CIFAR-10 and its corruptions.
defaults:
  - _vp_hps1.yaml
  - data: cifar10_c

model:
  options: {width: 2048}
train:
  epochs: 100
  batch_size: 50
search:
  variants:
    mlp: {model: mlp}
    vp_mlp: {model: vp_mlp, data.validation: 0}
  final: true
published:
  Table 1:
    pearson:
      mlp: {all corruptions: 0.85}
      vp_mlp: {all corruptions: 1.00}
    spearman:
      mlp: {all corruptions: 0.87}
      vp_mlp: {all corruptions: 0.99}
    weighted_kendall:
      mlp: {all corruptions: 0.86}
      vp_mlp: {all corruptions: 0.98}
  Table 2:
    balanced_accuracy:
      mlp retrained: {all corruptions: 62.1}
      vp_mlp: {all corruptions: 58.8}
      vp_mlp+: {all corruptions: 60.8}
