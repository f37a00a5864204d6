"""Agreement with independent witnesses: oodcast's own estimator."""
