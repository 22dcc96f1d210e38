"""The first step of the method: a model to explain, and a masked network to start from."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from afa.core.dataset import Dataset
from afa.core.folds import rotations
from afa.core.parts import Part
from afa.models.masked_network import MaskedNetwork


class FullModel(Protocol):
    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """From every feature: [cases, values] → [cases, classes]."""


@dataclass(frozen=True)
class Classifier(Part, kind="classifier"):
    backbone: MaskedNetwork
    explained: FullModel
    complete: FullModel  # the best there is for a case that has bought everything
    absence: bool = True  # whether methods may take an unavailable feature as evidence
    # If `complete` has learned from validation cases: its like for each rotation that is held out.
    complete_by_fold: list[FullModel] = field(default_factory=list)

    def held_out(self, dataset: Dataset) -> list[Dataset]:
        """The rotations that a method is fitted on before it learns from every row."""
        count = len(self.complete_by_fold)
        return rotations(dataset)[:count] if count > 1 else [dataset]
