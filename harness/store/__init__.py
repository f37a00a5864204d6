"""The run folder and its write-once files."""
