# Table 1 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": ImageNet, with a pretrained net as it is.
defaults:
  - data: imagenet

data:
  interpolation: bilinear
model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  epochs: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
