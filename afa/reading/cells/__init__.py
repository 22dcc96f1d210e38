"""From cells as people write them to stored values."""
