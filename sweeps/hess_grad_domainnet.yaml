# Table 3 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": DomainNet.
defaults:
  - data: domainnet

model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  steps: 5001
  batch_size: 160
  optimizer: adamw
  lr: 5e-5
  lr_decay: 1
  weight_decay: 0
  colour_jitter: 0.3
  grey_chance: 0.1
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
# The rows that are left out have cells missing in our copy of the paper.
published:
  Table 3:
    accuracy:
      resnet50.tv_in1k: {clipart: 58.22, infograph: 19.92, painting: 45.80, quickdraw: 12.64, real: 58.36, sketch: 47.98}
    mae:
      cot: {clipart: 4.2, infograph: 4.85, painting: 1.05, quickdraw: 51.83, real: 31.99, sketch: 0.3}
      nuclear: {clipart: 7.21, infograph: 18.54, painting: 10.38, quickdraw: 19.47, real: 10.6, sketch: 12.59}
      fid: {clipart: 19.19, infograph: 19.58, painting: 13.36, quickdraw: 12.64, real: 33.65, sketch: 8.67}
      ac: {clipart: 3.15, infograph: 12.88, painting: 6.61, quickdraw: 24.17, real: 5.96, sketch: 7.84}
