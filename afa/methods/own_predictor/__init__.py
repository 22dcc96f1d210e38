"""A user's own scikit-learn model as the predictor of every method."""
