# Each PACS domain left out in turn, with budgets for a CPU. hess_grad_pacs has the paper's set-up.
defaults:
  - _pacs_paper.yaml
  - data: pacs

data:
  size: 64
model:
  name: resnet18.a1_in1k
  pretrained: true
train:
  epochs: 2
  batch_size: 64
  freeze_backbone: true
  crop_area: null
search:
  seeds: 2
estimators: [all]
options:
  invariance: {views: 3}
  atc_dist: {training_images: 2000}
meta:
  sets: 30
  size: 400
projnorm:
  steps: 2
  meta_sets: 6
