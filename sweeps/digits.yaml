# The digits task of "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
# Its recipe is not published. The budgets here suit a CPU.
defaults:
  - data: digits
  - model: lenet

train:
  epochs: 2
  batch_size: 128
  lr: 0.02
search:
  seeds: 3
estimators: [all]
options:
  invariance: {views: 3}
  atc_dist: {training_images: 10000}
meta:
  sets: 60
projnorm:
  steps: 10
  meta_sets: 12
