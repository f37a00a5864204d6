"""The public functions, which the commands also call."""
