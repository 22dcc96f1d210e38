"""Moved to `afa.steps.classifier`."""

from afa.steps.classifier import train_classifier  # noqa: F401
