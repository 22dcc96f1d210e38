"""Moved to `pipeline.workspace.workspace`."""

from pipeline.workspace.workspace import Curve, read_curves, results_file  # noqa: F401
