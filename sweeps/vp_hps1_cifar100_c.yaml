defaults:
  - _vp_hps1.yaml
  - data: cifar100_c

model:
  options: {width: 2048}
train:
  epochs: 100
  batch_size: 50
search:
  variants:
    mlp: {model: mlp}
    vp_mlp: {model: vp_mlp, data.validation: 0}
  final: true
