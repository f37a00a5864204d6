# The case study of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?".
defaults:
  - _vp_hps1.yaml
  - data: cifar10_small

train:
  epochs: 100
search:
  grid:
    model: [mlp, vp_mlp]
