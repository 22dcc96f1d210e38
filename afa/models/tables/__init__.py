"""Predictors for tables."""
