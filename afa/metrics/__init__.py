"""Scores, their intervals, the verdict, subgroups and drift."""
