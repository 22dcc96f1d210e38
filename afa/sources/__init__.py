"""Where data sets come from: presets, downloads and users' files."""
