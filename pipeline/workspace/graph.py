"""Moved to `pipeline.workspace.workspace`."""

from pipeline.workspace.workspace import node  # noqa: F401
