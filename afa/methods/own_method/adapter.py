"""Moved to `afa.selectors.own_method`."""

from afa.selectors.own_method import OwnMethod  # noqa: F401
