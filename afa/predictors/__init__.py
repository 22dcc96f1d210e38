"""Predictors for tables that are not networks."""
