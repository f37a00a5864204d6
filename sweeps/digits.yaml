# The digits task of "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
# Its recipe is not published. The budgets here suit a CPU.
defaults:
  - data: digits
  - model: lenet

train:
  epochs: 3
  batch_size: 128
  lr: 0.02
search:
  seeds: 3
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
meta:
  sets: 100
projnorm:
  steps: 20
  meta_sets: 12
