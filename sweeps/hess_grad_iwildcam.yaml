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
  lr_decay: 1
  weight_decay: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
# At 448 pixels, the activations of ProjNorm's whole batch would take 44 GB.
options:
  projnorm: {micro_batch: 64}
ranked: [iwildcam]
published:
  Table 2:
    accuracy:
      resnet50.tv_in1k: {iwildcam: 67.69}
    mae:
      hess_grad: {iwildcam: 3.59}
      projnorm: {iwildcam: 10.95}
      fid: {iwildcam: 8.39}
      nuclear: {iwildcam: 7.13}
      cot: {iwildcam: 14.83}
      doc: {iwildcam: 1.41}
      ac: {iwildcam: 2.11}
      entropy_0.3: {iwildcam: 21.41}
      entropy_0.1: {iwildcam: 0.94}
