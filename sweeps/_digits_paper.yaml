# The digits of "Leveraging Gradient Information for Out-of-Domain Performance Estimations".
ranked: [svhn, usps, synth]
published:
  Table 1:
    accuracy:
      lenet: {svhn: 41.59, usps: 81.46, synth: 50.66}
    mae:
      hess_grad: {svhn: 6.1, usps: 7.46, synth: 0.57}
      projnorm: {svhn: 14.87, usps: 33.99, synth: 6.83}
      fid: {svhn: 13.94, usps: 26.26, synth: 1.76}
      nuclear: {svhn: 0.08, usps: 4.46, synth: 20.37}
      cot: {svhn: 10.49, usps: 2.97, synth: 9.88}
      doc: {svhn: 9.77, usps: 4.67, synth: 12.82}
      ac: {svhn: 9.41, usps: 5.03, synth: 13.17}
      entropy_0.3: {svhn: 36.84, usps: 7.52, synth: 15.94}
      entropy_0.1: {svhn: 39.82, usps: 27.85, synth: 30.46}
