# The variance-preserving paper's random search (HPS2) on ISIC 2018.
defaults:
  - _vp_hps2.yaml
  - data: isic2018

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
      resnet50 retrained: {isic2018: 64.5}
      vp_resnet50: {isic2018: 70.8}
      vp_resnet50+: {isic2018: 67.6}
