# HPS3 of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?": augmentation is searched too.
defaults:
  - data: tiny_imagenet

data:
  validation: 0.2
train:
  batch_size: 128
search:
  variants:
    resnet50: {model: resnet50}
    vp_resnet50: {model: vp_resnet50, data.validation: 0}
  random:
    train:
      lr: {low: 1e-4, high: 1.0, log: true}
      weight_decay: {low: 1e-5, high: 0.1, log: true}
      randaugment_ops: [1, 2]
      randaugment_magnitude: [5, 15]
      mixup: {low: 0.0, high: 1.5}
      cutmix: {low: 0.0, high: 1.5}
      mixup_chance: {low: 0.0, high: 1.0}
  samples: 200
  final: true
estimators: []
