"""Validation of a saved policy on a labelled table. It computes; the pipeline renders."""
