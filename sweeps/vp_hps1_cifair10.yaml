# The variance-preserving paper's grid search (HPS1) on ciFAIR-10.
defaults:
  - _vp_hps1.yaml
  - data: cifair10

data:
  validation: 0
search:
  grid:
    model: [wrn_16_10, vp_wrn_16_10]
published:
  Table 1:
    pearson:
      wrn_16_10: {cifair10: 0.34}
      vp_wrn_16_10: {cifair10: 0.94}
    spearman:
      wrn_16_10: {cifair10: 0.19}
      vp_wrn_16_10: {cifair10: 0.82}
    weighted_kendall:
      wrn_16_10: {cifair10: 0.06}
      vp_wrn_16_10: {cifair10: 0.90}
