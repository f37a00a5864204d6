# Probes on two large nets, which train on features that are computed once.
search:
  variants:
    resnet50 probe:
      model: resnet50.a1_in1k
      train: &probe {freeze_backbone: true, steps: 1000, batch_size: 128, lr: 0.003, shift: 0, hflip: false}
    dinov2_small probe:
      model: vit_small_patch14_dinov2.lvd142m
      train: *probe
