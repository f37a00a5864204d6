data:
  source: mnist_5k:train
  targets: ["optical_digits:test"]
  per_class: 20
  validation: 0.4
  size: 8
model:
  name: mlp
  options: {width: 32, depth: 1}
train:
  epochs: 4
  batch_size: 10
  lr: 0.05
  shift: 1
estimators: []
meta:
  kind: photos
  sets: 6
  size: 60
projnorm:
  steps: 2
  meta_sets: 4
