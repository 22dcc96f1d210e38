"""Moved to `pipeline.workspace.workspace`."""

from pipeline.workspace.workspace import keep_policy, write_receipt  # noqa: F401
