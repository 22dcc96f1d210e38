"""The baseline that buys the same features for everyone."""
