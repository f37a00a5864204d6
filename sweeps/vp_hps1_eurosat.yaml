# RGB EuroSAT, clean and corrupted, for both tables.
defaults:
  - _vp_hps1.yaml
  - data: eurosat_c

search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  final: true
