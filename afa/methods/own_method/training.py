"""Moved to `afa.selectors.own_method`."""

from afa.selectors.own_method import checked, fit_own  # noqa: F401
