# Table 1 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": digits.
# The recipe is that of the sweep `digits`.
defaults:
  - _digits_paper.yaml
  - data: digits

data:
  targets: ["usps:test", "svhn:test", "synth:test"]
model:
  name: lenet
train:
  epochs: 3
  batch_size: 128
  optimizer: adamw
  lr: 0.001
  weight_decay: 0
meta:
  photos: coco:val
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
