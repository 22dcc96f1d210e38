"""GDFS as it is saved and run."""

import numpy as np

from afa.core.state import State
from afa.methods.rivals.pair import NetworkPair


class Gdfs(NetworkPair, kind="gdfs"):
    def score(self, state: State) -> np.ndarray:
        return self.logits("selector", state)
