"""Scoring methods, choosing among them, and what the report is made from."""
