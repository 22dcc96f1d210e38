"""A workspace: its settings, its files, and running DVC in it."""
