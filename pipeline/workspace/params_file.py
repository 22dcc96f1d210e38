"""Moved to `pipeline.workspace.params`."""

from pipeline.workspace.params import render_params, update_params  # noqa: F401
