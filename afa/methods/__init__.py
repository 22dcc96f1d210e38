"""One folder per method, and what they all share."""
