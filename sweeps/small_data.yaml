# The small-data benchmark's search. Choose the set with data=, such as data=eurosat_ms or data=cub.
defaults:
  - data: eurosat

model:
  name: resnet50
search:
  samples: 250
  random:
    train:
      lr: {low: 1e-4, high: 0.1, log: true}
      weight_decay: {low: 1e-5, high: 0.1, log: true}
      batch_size: [10, 25, 50]
  asha: {metric: validation_accuracy, grace_epochs: 25}
estimators: []
