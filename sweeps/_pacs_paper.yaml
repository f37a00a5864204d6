# PACS in "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
published:
  Table 2:
    accuracy:
      resnet50.tv_in1k: {art_painting: 81.45, cartoon: 76.79, photo: 93.29, sketch: 76.48}
    mae:
      hess_grad: {art_painting: 5.63, cartoon: 0.42, photo: 1.57, sketch: 4.1}
      projnorm: {art_painting: 3.02, cartoon: 3.82, photo: 28.8, sketch: 36.48}
      fid: {art_painting: 1.81, cartoon: 10.15, photo: 32.3, sketch: 16.65}
      nuclear: {art_painting: 9.28, cartoon: 13.06, photo: 0.44, sketch: 3.63}
      cot: {art_painting: 0.73, cartoon: 3.28, photo: 24.49, sketch: 16.63}
      doc: {art_painting: 6.68, cartoon: 11.07, photo: 0.25, sketch: 6.61}
      ac: {art_painting: 7.13, cartoon: 11.8, photo: 0.48, sketch: 7.29}
      entropy_0.3: {art_painting: 5.81, cartoon: 11.18, photo: 1.98, sketch: 10.82}
      entropy_0.1: {art_painting: 5.32, cartoon: 0.21, photo: 2.81, sketch: 0.31}
