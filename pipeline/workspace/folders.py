"""Moved to `pipeline.workspace`."""

from pipeline.workspace import GRAPH_FILE, LAUNCHER, LOCK_FILE  # noqa: F401
