# The variance-preserving paper's random search (HPS2) on ciFAIR-10.
defaults:
  - _vp_hps2.yaml
  - data: cifair10

search:
  variants:
    wrn_16_10: {model: wrn_16_10}
    vp_wrn_16_10: {model: vp_wrn_16_10, data.validation: 0}
  random:
    train:
      batch_size: [10, 25, 50]
  samples: 250
  asha: {grace_epochs: 50}
published:
  Table 2:
    balanced_accuracy:
      wrn_16_10 retrained: {cifair10: 55.2}
      vp_wrn_16_10: {cifair10: 57.1}
      vp_wrn_16_10+: {cifair10: 60.3}
