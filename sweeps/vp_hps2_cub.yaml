# The variance-preserving paper's random search (HPS2) on CUB.
defaults:
  - _vp_hps2.yaml
  - data: cub

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  random:
    train:
      batch_size: [8, 16, 32]
  samples: 100
  asha: {grace_epochs: 10}
published:
  Table 2:
    balanced_accuracy:
      resnet50 retrained: {cub: 70.8}
      vp_resnet50: {cub: 61.6}
      vp_resnet50+: {cub: 64.5}
