# The root of `oodcast train`, which is Hydra's own to compose and to launch.
defaults:
  - trial_schema
  - data: demo
  - model: mlp
  - _self_

hydra:
  job:
    name: train
