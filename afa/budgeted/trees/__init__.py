"""Optimal and greedy decision trees under a hard budget."""
