"""The printed page of `afa protocol`."""
