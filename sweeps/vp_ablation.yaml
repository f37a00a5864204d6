# Figures 2 to 6 of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?".
# `oodcast analyse DIR signal` adds the signal propagation of Figures 4 and 6.
defaults:
  - _vp_hps1.yaml
  - data: cifar10_small

train:
  epochs: 100
search:
  variants:
    # Figure 2
    default: {model: mlp}
    invariant: {model: vp_mlp, model.options: {residual: false, whitening: false}}
    residual: {model: vp_mlp, model.options: {scaled: false, whitening: false}}
    # Figures 3 and 4
    residual_deep_8: {model: vp_mlp, model.options: {scaled: false, whitening: false, depth: 8}}
    residual_deep_16: {model: vp_mlp, model.options: {scaled: false, whitening: false, depth: 16}}
    scaled_deep_16: {model: vp_mlp, model.options: {whitening: false, depth: 16}}
    # Figures 5 and 6
    scaled: {model: vp_mlp, model.options: {whitening: false}}
    scaled_wide_512: {model: vp_mlp, model.options: {whitening: false, width: 512}}
    scaled_wide_1024: {model: vp_mlp, model.options: {whitening: false, width: 1024}}
    scaled_wide_2048: {model: vp_mlp, model.options: {whitening: false, width: 2048}}
    whitened: {model: vp_mlp}
    whitened_wide_2048: {model: vp_mlp, model.options: {width: 2048}}
published:
  Figures 2 to 6:
    pearson:
      invariant: {cifar10: -0.44}
      residual: {cifar10: 0.89}
      residual_deep_16: {cifar10: 0.56}
      scaled_deep_16: {cifar10: 0.92}
      scaled_wide_512: {cifar10: 0.94}
      scaled_wide_2048: {cifar10: 0.18}
      whitened_wide_2048: {cifar10: 0.95}
