# CIFAR-10 to STL-10, with budgets for a CPU. hess_grad_cifar10 has the paper's set-up.
defaults:
  - data: cifar10

model:
  name: resnet18.a1_in1k
  pretrained: true
train:
  epochs: 2
  batch_size: 128
  lr: 0.05
  warmup_epochs: 0.5
search:
  seeds: 3
estimators: [all]
options:
  invariance: {views: 3}
  atc_dist: {training_images: 4000}
meta:
  sets: 20
  size: 1000
projnorm:
  steps: 2
  meta_sets: 6
