"""The coins problem."""
