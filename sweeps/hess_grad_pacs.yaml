# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": PACS.
defaults:
  - _pacs_paper.yaml
  - data: pacs

model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  steps: 5001
  batch_size: 96
  optimizer: adamw
  lr: 5e-5
  lr_decay: 1
  weight_decay: 0
  colour_jitter: 0.3
  grey_chance: 0.1
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
