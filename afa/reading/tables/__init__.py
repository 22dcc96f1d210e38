"""From a table, a price list and penalties to a data set."""
