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
published:
  Table 1:
    pearson:
      resnet50: {all corruptions: 0.70, tiny_imagenet_v2: 0.90, tiny_imagenet_r: -0.21, tiny_imagenet_a: 0.81}
      vp_resnet50: {all corruptions: 0.87, tiny_imagenet_v2: 0.92, tiny_imagenet_r: 0.72, tiny_imagenet_a: 0.85}
    spearman:
      resnet50: {all corruptions: 0.81, tiny_imagenet_v2: 0.96, tiny_imagenet_r: -0.32, tiny_imagenet_a: 0.89}
      vp_resnet50: {all corruptions: 0.96, tiny_imagenet_v2: 0.98, tiny_imagenet_r: 0.77, tiny_imagenet_a: 0.97}
    weighted_kendall:
      resnet50: {all corruptions: 0.72, tiny_imagenet_v2: 0.94, tiny_imagenet_r: -0.01, tiny_imagenet_a: 0.76}
      vp_resnet50: {all corruptions: 0.93, tiny_imagenet_v2: 0.94, tiny_imagenet_r: 0.37, tiny_imagenet_a: 0.92}
  Table 2:
    balanced_accuracy:
      resnet50 retrained: {all corruptions: 29.2, tiny_imagenet_v2: 38.1, tiny_imagenet_r: 13.7, tiny_imagenet_a: 21.5}
      vp_resnet50: {all corruptions: 17.8, tiny_imagenet_v2: 30.1, tiny_imagenet_r: 8.7, tiny_imagenet_a: 16.1}
      vp_resnet50+: {all corruptions: 18.2, tiny_imagenet_v2: 30.3, tiny_imagenet_r: 9.01, tiny_imagenet_a: 15.6}
