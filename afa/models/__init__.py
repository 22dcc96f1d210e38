"""Predictors for tables and for images, and how they are trained."""
