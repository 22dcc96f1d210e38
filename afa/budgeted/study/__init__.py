"""A real study that buys its training data. Its table and its ledger are its whole state."""
