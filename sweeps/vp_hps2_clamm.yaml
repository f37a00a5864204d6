# The variance-preserving paper's random search (HPS2) on CLaMM.
defaults:
  - _vp_hps2.yaml
  - data: clamm

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  random:
    train:
      batch_size: [8, 16, 32]
  samples: 100
published:
  Table 2:
    balanced_accuracy:
      resnet50 retrained: {clamm: 70.2}
      vp_resnet50: {clamm: 46.2}
      vp_resnet50+: {clamm: 70.5}
