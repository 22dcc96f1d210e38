"""See `afa.selectors.own_method`."""
