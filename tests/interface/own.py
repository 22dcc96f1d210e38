"""Users' own methods. Stored samples name their classes, so they stay here."""

import numpy as np


class Cheapest:
    def fit(self, training):
        self.tie_breaks = np.linspace(0, 0.01, len(training.prices))

    def score(self, state):
        return self.tie_breaks - state.costs


class Doubtful:
    """It keeps all that `fit` is given, and so afa's network."""

    def fit(self, training):
        self.training, self.network = training, training.predict

    def score(self, state):
        doubt = 1 - self.network(state.known).max(axis=1, keepdims=True)
        return np.cos(40 * doubt * np.arange(1, 1 + len(self.training.prices)))

    def predict(self, state):
        return self.training.predict(state.known)
