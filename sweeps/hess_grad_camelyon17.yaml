# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": Camelyon17.
defaults:
  - data: camelyon17

model:
  name: densenet121
train:
  epochs: 10
  batch_size: 32
  lr: 0.001
  lr_decay: 1
  weight_decay: 0.01
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
ranked: [camelyon17]
published:
  Table 2:
    accuracy:
      densenet121: {camelyon17: 72.91}
    mae:
      hess_grad: {camelyon17: 2.23}
      projnorm: {camelyon17: 16.47}
      fid: {camelyon17: 1.69}
      nuclear: {camelyon17: 14.45}
      cot: {camelyon17: 2.95}
      doc: {camelyon17: 14.44}
      ac: {camelyon17: 16.13}
      entropy_0.3: {camelyon17: 19.31}
      entropy_0.1: {camelyon17: 54.52}
