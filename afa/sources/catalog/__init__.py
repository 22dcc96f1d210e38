"""The table presets, described as plain data."""
