"""The first step of the method: a model to explain, and a masked network to start from."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from afa.core.parts import Part
from afa.models.masked_network import MaskedNetwork


class FullModel(Protocol):
    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """From every feature: [cases, width] → [cases, classes]."""


@dataclass(frozen=True)
class Classifier(Part, kind="classifier"):
    backbone: MaskedNetwork
    explained: FullModel
    complete: FullModel  # the best there is for a case that has bought everything
