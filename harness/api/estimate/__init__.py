"""One model on one target, outside any sweep."""
