"""Packs of trials as jobs, on this machine or under Slurm."""
