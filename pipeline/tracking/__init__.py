"""Syncing MLflow from the artifacts, which covers the stages that DVC skipped or restored."""
