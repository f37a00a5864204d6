"""What is done, queued or failed."""
