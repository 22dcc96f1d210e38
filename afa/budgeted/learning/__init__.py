"""Learning naive Bayes when the training cells cost money."""
