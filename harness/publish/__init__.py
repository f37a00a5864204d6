"""Weights & Biases, from one process and after the fact: no job ever waits for it."""
