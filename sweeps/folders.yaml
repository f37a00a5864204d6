# A quick first look at your own images: oodcast run folders data.source=PATH data.targets=[PATH,...]
defaults:
  - data: folders
  - model: lenet

train:
  epochs: 20
  batch_size: 32
  shift: 2
search:
  seeds: 3
meta:
  sets: 50
