"""Learning and classifying under hard budgets."""
