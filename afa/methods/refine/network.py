"""The refined predictor's network: an MLP on what is known, whatever the order it came in.

This half is saved and run; `torch_network` trains it.
"""

from dataclasses import dataclass

import numpy as np

from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.state import State
from afa.methods.refine.columns import CoveredColumns
from afa.models.layers import Weights, linear, relu


def basis(knots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A value, and its share in each of the two knots around it.

    `knots` [..., knots] rise, and `scores` [...] has NaN for unknown → [..., 1 + knots].
    """
    values, count = np.nan_to_num(scores)[..., None], knots.shape[-1]
    passed = np.ones((*scores.shape, count + 1), dtype=np.float32)
    passed[..., 1:-1] = ((values - knots[..., :-1]) / np.diff(knots)).clip(0, 1)
    passed[..., -1] = 0
    return np.concatenate([values, -np.diff(passed)], axis=-1) * ~np.isnan(scores)[..., None]


@dataclass(frozen=True, eq=False)
class KnownNetwork(Part, kind="known_network"):
    covered: CoveredColumns
    knots: np.ndarray  # [covered, knots]
    weights: Weights

    @property
    def reads_absence(self) -> bool:
        return self.covered.reads_absence

    def predict(self, state: State) -> np.ndarray:
        if id(self) not in state.memory:
            state.memory[id(self)] = [0, np.tile(self.weights["bias"], (len(state.known), 1))]
        used, hidden = memory = state.memory[id(self)]
        for column, score, found in self.covered.findings(state)[used:]:
            terms = basis(self.knots[column[found]], score[found])
            hidden[found] += (terms[:, None] @ self.weights["table"][column[found]])[:, 0]
            memory[0] += 1
        embedding = relu(linear(self.weights, "second", relu(hidden)))
        return softmax(linear(self.weights, "head", embedding))
