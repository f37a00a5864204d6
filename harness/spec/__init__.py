"""Typed settings, trials, plans and their ids. They load without torch or Hydra."""
