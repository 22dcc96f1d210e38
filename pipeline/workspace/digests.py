"""Moved to `pipeline.workspace.workspace`."""

from pipeline.workspace.workspace import digest_of, path_digest  # noqa: F401
