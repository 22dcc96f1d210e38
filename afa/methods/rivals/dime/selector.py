"""DIME as it is saved and run."""

import numpy as np

from afa.methods.rivals.pair import NetworkPair


class Dime(NetworkPair, kind="dime"):
    @staticmethod
    def wanted(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The gain per price, but for the class's entropy, which is the same for every feature."""
        return -np.logaddexp(0, -logits) - np.log(np.maximum(costs, 1))
