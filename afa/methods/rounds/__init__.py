"""Ordering in rounds, for any method: which features go together, how many, and whether any."""
