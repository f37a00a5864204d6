# HPS1 of "Can the Training Loss be Predictive for Out-of-Distribution Generalization?": a 10 x 10 grid.
train:
  batch_size: 10
search:
  grid:
    train:
      lr: {low: 5e-5, high: 0.5, count: 10, log: true}
      weight_decay: {low: 5e-5, high: 0.5, count: 10, log: true}
estimators: []
