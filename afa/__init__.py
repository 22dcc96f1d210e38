"""Active feature acquisition under hard budgets."""
