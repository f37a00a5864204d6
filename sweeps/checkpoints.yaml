# Score nets that were trained elsewhere: set model, and model.checkpoint or a grid of them.
# data.source is labelled data that they were not trained on.
defaults:
  - data: folders

require_weights: true
data:
  validation: 0.9
  size: null  # Each net's own size, crop and interpolation.
train:
  epochs: 0
