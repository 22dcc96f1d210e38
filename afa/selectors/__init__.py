"""What to order next: lists, the transformer, information gain, the rivals and a user's own."""
