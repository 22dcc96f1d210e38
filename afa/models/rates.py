"""Moved to `afa.models.training`."""

from afa.models.training import limit_rate, parameter_groups  # noqa: F401
