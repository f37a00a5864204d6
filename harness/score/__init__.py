"""Evaluating a trained model and running the estimators on it."""
