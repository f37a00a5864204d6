# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": iWildCam.
defaults:
  - data: iwildcam

model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  epochs: 12
  batch_size: 16
  optimizer: adamw
  lr: 3e-5
  weight_decay: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
