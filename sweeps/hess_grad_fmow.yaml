# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": fMoW.
defaults:
  - data: fmow

model:
  name: densenet121.tv_in1k
  pretrained: true
train:
  epochs: 50
  batch_size: 64
  optimizer: adamw
  lr: 1e-4
  weight_decay: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
