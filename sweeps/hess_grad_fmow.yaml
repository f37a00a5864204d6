# Table 2 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": fMoW.
defaults:
  - data: fmow

model:
  name: densenet121.tv_in1k
  pretrained: true
train:
  epochs: 60
  batch_size: 32
  optimizer: adamw
  lr: 1e-4
  lr_decay: 0.96
  weight_decay: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
ranked: [fmow]
published:
  Table 2:
    accuracy:
      densenet121.tv_in1k: {fmow: 52.9}
    mae:
      hess_grad: {fmow: 3.66}
      projnorm: {fmow: 7.83}
      fid: {fmow: 4.89}
      nuclear: {fmow: 4.05}
      cot: {fmow: 0.01}
      doc: {fmow: 3.26}
      ac: {fmow: 5.69}
      entropy_0.3: {fmow: 0.45}
      entropy_0.1: {fmow: 25.34}
