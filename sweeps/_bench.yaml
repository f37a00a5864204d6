# What the sweeps of `oodcast bench` share. The recipes were set by accuracy on the sources alone.
data:
  size: 112
  validation: 0.4
  target_images: 1000
  scenarios: [all]
model:
  pretrained: true
  zero_head: true
train:
  optimizer: adamw
  batch_size: 32
  weight_decay: 0.01
  warmup_epochs: 0.5
search:
  variants:
    resnet18:
      model: resnet18.tv_in1k
      train.lr: 0.0005
    convnext_atto:
      model: convnext_atto.d2_in1k
      train.lr: 0.0003
    mobilenetv3:
      model: mobilenetv3_large_100.ra_in1k
      train.lr: 0.001
    vit_tiny:
      model: vit_tiny_patch16_224.augreg_in21k_ft_in1k
      train.lr: 0.0002
# `oodcast bench --build` adds the estimators that read logits alone, from the logits as it stores them.
estimators:
  [hess_grad, hess_grad_unit, fid, dispersion, gdscore, atc_dist, witness, witness_scratch, invariance, projnorm]
options:
  atc_dist: {training_images: 300}
  invariance: {views: 3, images: 32}
  projnorm: {batch_size: 8}
projnorm:
  steps: 2
  meta_sets: 6
meta:
  sets: 24
  size: 128
store:
  features: true
