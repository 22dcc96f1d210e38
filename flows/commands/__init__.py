"""The commands that need Prefect. `pipeline.cli` finds them as entry points."""
