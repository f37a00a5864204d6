# The digits task of "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
# Its recipe is not published. This one was chosen for coming near its LeNet's accuracies on USPS and SVHN.
defaults:
  - _digits_paper.yaml
  - data: digits
  - model: lenet

train:
  epochs: 3
  batch_size: 128
  optimizer: adamw
  lr: 0.001
  weight_decay: 0
search:
  seeds: 3
estimators: [all]
options:
  invariance: {views: 3}
  atc_dist: {training_images: 10000}
meta:
  photos: imagenet_sample:train
projnorm:
  steps: 10
  meta_sets: 12
