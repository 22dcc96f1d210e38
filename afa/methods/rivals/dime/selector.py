"""DIME as it is saved and run."""

import numpy as np

from afa.core.state import State
from afa.methods.rivals.pair import NetworkPair


class Dime(NetworkPair, kind="dime"):
    def score(self, state: State) -> np.ndarray:
        """The gain per price, but for the class's entropy, which is the same for every feature."""
        log_sigmoid = -np.logaddexp(0, -self.logits("selector", state))
        return log_sigmoid - np.log(np.maximum(state.costs, 1))
