"""The built-in sweeps and their Hydra groups."""
