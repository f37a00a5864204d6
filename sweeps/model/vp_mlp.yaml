name: vp_mlp
