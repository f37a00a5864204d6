"""From trial files to tables."""
