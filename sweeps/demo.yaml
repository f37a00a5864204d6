# Both questions in a few minutes on two cores, with no download.
defaults:
  - data: demo
  - model: mlp

train:
  epochs: 10
  batch_size: 50
  shift: 2
search:
  grid:
    model: [mlp, vp_mlp]
    train:
      lr: [0.003, 0.03, 0.3]
      weight_decay: [0.0001, 0.003, 0.1]
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
meta:
  sets: 40
  size: 500
projnorm:
  steps: 10
  meta_sets: 10
