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
ranked: [cifar10_1]
published:
  Table 1:
    accuracy:
      resnet50.tv_in1k: {cifar10_1: 88.65}
    mae:
      hess_grad: {cifar10_1: 0.85}
      projnorm: {cifar10_1: 26.66}
      fid: {cifar10_1: 8.90}
      nuclear: {cifar10_1: 4.3}
      cot: {cifar10_1: 1.32}
      doc: {cifar10_1: 1.94}
      ac: {cifar10_1: 2.61}
      entropy_0.3: {cifar10_1: 10.90}
      entropy_0.1: {cifar10_1: 3.25}
