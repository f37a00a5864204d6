# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": Camelyon17.
defaults:
  - data: camelyon17

model:
  name: densenet121
train:
  epochs: 5
  batch_size: 32
  lr: 0.001
  weight_decay: 0.01
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
