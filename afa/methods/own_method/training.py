"""Older policies name `_from_known` here, if a user's method has kept `training.predict`."""

from afa.selectors.own_method import _from_known, checked, fit_own  # noqa: F401
