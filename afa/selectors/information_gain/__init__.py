"""`refined`, afa's own method: it buys the most information per price."""
