"""Predictors for images, which need torch."""
