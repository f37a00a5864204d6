"""One module for each command, loaded only when it runs."""
