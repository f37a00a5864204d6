"""Looking inside a finished run: its nets block by block, and the kind of shift in its data."""
