# What the sweeps of `oodcast check` share. The digits come with a library, so nothing is downloaded.
data:
  source: mnist_5k:train
  targets: ["optical_digits:test"]
  per_class: 40
  target_images: 200
  size: 16
train:
  steps: 30
  batch_size: 32
  lr: 0.003
  shift: 1
estimators: []
meta:
  sets: 12
projnorm:
  steps: 20  # Fewer would not be replayed as a graph.
  meta_sets: 6
options:
  projnorm: {batch_size: 8}
