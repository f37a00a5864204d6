# Table 1 of "Leveraging Gradient Information for Out-of-Domain Performance Estimations": ImageNet, with a pretrained net as it is.
defaults:
  - data: imagenet

data:
  interpolation: bilinear
model:
  name: resnet50.tv_in1k
  pretrained: true
train:
  epochs: 0
estimators: [hess_grad, hess_grad_unit, ac, doc, entropy_0.1, entropy_0.3, nuclear, cot, cot_gap, fid, projnorm]
ranked: [imagenet_v2_matched_frequency, imagenet_v2_threshold, imagenet_v2_top_images]
published:
  Table 1:
    accuracy:
      resnet50.tv_in1k: {imagenet_v2_matched_frequency: 63.13, imagenet_v2_threshold: 72.29, imagenet_v2_top_images: 77.61}
    mae:
      hess_grad: {imagenet_v2_matched_frequency: 1.21, imagenet_v2_threshold: 0.09, imagenet_v2_top_images: 0.96}
      projnorm: {imagenet_v2_matched_frequency: 13.74, imagenet_v2_threshold: 4.65, imagenet_v2_top_images: 2.23}
      fid: {imagenet_v2_matched_frequency: 12.02, imagenet_v2_threshold: 2.82, imagenet_v2_top_images: 2.38}
      nuclear: {imagenet_v2_matched_frequency: 11.33, imagenet_v2_threshold: 4.01, imagenet_v2_top_images: 6.34}
      cot: {imagenet_v2_matched_frequency: 2.45, imagenet_v2_threshold: 2.89, imagenet_v2_top_images: 1.32}
      doc: {imagenet_v2_matched_frequency: 4.72, imagenet_v2_threshold: 0.54, imagenet_v2_top_images: 0.92}
      ac: {imagenet_v2_matched_frequency: 5.41, imagenet_v2_threshold: 0.15, imagenet_v2_top_images: 1.61}
      entropy_0.3: {imagenet_v2_matched_frequency: 11.56, imagenet_v2_threshold: 8.23, imagenet_v2_top_images: 9.03}
      entropy_0.1: {imagenet_v2_matched_frequency: 13.16, imagenet_v2_threshold: 13.01, imagenet_v2_top_images: 14.28}
