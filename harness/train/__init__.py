"""Training one trial, on one rank or several."""
