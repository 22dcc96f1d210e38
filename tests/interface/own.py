"""A user's own method. Stored samples name its class, so it stays here."""

import numpy as np


class Cheapest:
    def fit(self, training):
        self.tie_breaks = np.linspace(0, 0.01, len(training.prices))

    def score(self, state):
        return self.tie_breaks - state.costs
