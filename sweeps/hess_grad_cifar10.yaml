# Table 1 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": CIFAR-10.
defaults:
  - data: cifar10_1

data:
  size: 224
model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  epochs: 20
  lr: 0.001
  weight_decay: 0
  shift: 28
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
