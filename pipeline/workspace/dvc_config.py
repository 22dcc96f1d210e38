"""Moved to `pipeline.workspace.running`."""

from pipeline.workspace.running import cache_folder  # noqa: F401
