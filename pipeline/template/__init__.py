"""The files that every workspace gets."""
