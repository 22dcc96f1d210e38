"""The DVC pipeline and the command line."""
