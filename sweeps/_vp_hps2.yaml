# HPS2: the random search of "Image Classification With Small Datasets: Overview and Benchmark", on its three splits.
# The default net is picked on a validation split and retrained. The VP net has none, and its pick trains on.
search:
  random:
    train:
      lr: {low: 1e-4, high: 0.1, log: true}
      weight_decay: {low: 1e-5, high: 0.1, log: true}
  seeds: 3
  splits: 3
  resample: true
  asha: {metric: validation_accuracy, grace_epochs: 25}
  final: true
estimators: []
