# Table 1 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": digits.
defaults:
  - _digits_paper.yaml
  - data: digits

data:
  targets: ["usps:test", "svhn:test", "synth:test"]
model:
  name: lenet
train:
  epochs: 20
  lr: 0.02
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
