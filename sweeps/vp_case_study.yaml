# The case study of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?".
defaults:
  - data: cifar10_small
  - model: mlp

train:
  epochs: 100
  batch_size: 10
search:
  grid:
    model: [mlp, vp_mlp]
    train:
      lr: {low: 5e-5, high: 0.5, count: 10, log: true}
      weight_decay: {low: 5e-5, high: 0.5, count: 10, log: true}
estimators: []
