# The variance-preserving paper's random search (HPS2) on RGB EuroSAT, clean and corrupted.
defaults:
  - _vp_hps2.yaml
  - data: eurosat

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  random:
    train:
      batch_size: [10, 25, 50]
  samples: 250
