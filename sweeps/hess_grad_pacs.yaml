# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": PACS.
defaults:
  - data: pacs

model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  steps: 5000
  batch_size: 96
  optimizer: adamw
  lr: 5e-5
  weight_decay: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
