# The variance-preserving paper's random search (HPS2) on multispectral EuroSAT.
defaults:
  - _vp_hps2.yaml
  - data: eurosat_ms

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  random:
    train:
      batch_size: [10, 25, 50]
  samples: 250
published:
  Table 2:
    balanced_accuracy:
      resnet50 retrained: {eurosat_ms: 90.6}
      vp_resnet50: {eurosat_ms: 91.3}
      vp_resnet50+: {eurosat_ms: 91.6}
