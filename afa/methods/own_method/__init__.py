"""Moved to `afa.selectors.own_method`."""
