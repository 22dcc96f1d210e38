"""When to stop: once nothing is worth its price, round by round, or for a sensitivity."""
