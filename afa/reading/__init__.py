"""Users' files and the presets in, a `Dataset` out."""
