# The variance-preserving paper's grid search (HPS1) on CIFAR-100 and its corruptions.
defaults:
  - _vp_hps1.yaml
  - data: cifar100_c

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
      mlp: {all corruptions: 0.83}
      vp_mlp: {all corruptions: 1.00}
    spearman:
      mlp: {all corruptions: 0.83}
      vp_mlp: {all corruptions: 1.00}
    weighted_kendall:
      mlp: {all corruptions: 0.82}
      vp_mlp: {all corruptions: 0.97}
  Table 2:
    balanced_accuracy:
      mlp retrained: {all corruptions: 35.8}
      vp_mlp: {all corruptions: 25.8}
      vp_mlp+: {all corruptions: 28.2}
