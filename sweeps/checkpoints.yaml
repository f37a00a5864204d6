# Score nets that were trained elsewhere: set model, and model.checkpoint or a grid of them.
# data.source is labelled data that they were not trained on.
defaults:
  - data: folders

data:
  validation: 0.9
  size: 224
train:
  epochs: 0
