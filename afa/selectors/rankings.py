"""Each case's features in order of importance per price, and the paper's two controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from afa.core.dataset import Cases, Dataset
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.selectors.lists import RandomOrder

if TYPE_CHECKING:
    from afa.models.training import Run
    from afa.steps.sequences import Sequences

# Fees reorder this many leading places; no training sequence is longer by default.
FEE_AWARE_PLACES = 40


@dataclass(frozen=True)
class Rankings(Part, kind="rankings"):
    ids: np.ndarray  # [cases]
    importance: np.ndarray  # [cases, features]: the magnitude of the attribution to the true class
    order: np.ndarray  # [cases, features]: best first
    names: Sequence[str] = ()  # of the features

    @staticmethod
    def of(schema: Schema, cases: Cases, importance: np.ndarray) -> "Rankings":
        order = order_by_value(schema, importance, schema.layout.available(cases.values))
        return Rankings(cases.ids, importance, order, [f.name for f in schema.features])

    def importance_of(self, ids: np.ndarray) -> np.ndarray:
        return self.importance[self._row_of_id[ids]]

    @cached_property
    def _row_of_id(self) -> np.ndarray:
        rows = np.full(self.ids.max() + 1, len(self.ids))
        rows[self.ids] = np.arange(len(self.ids))
        return rows

    def places(self, ids: np.ndarray) -> np.ndarray:
        """Each feature's place in these cases' orders: [cases, features]."""
        return self.order[self._row_of_id[ids]].argsort(axis=1)

    def save(self, path: Path) -> None:
        names = pa.DictionaryArray.from_arrays(self.order.ravel(), pa.array(self.names))
        cells = {"importance": self.importance.ravel(), "order": self.order.ravel(), "names": names}
        width = self.order.shape[1]
        table = {k: pa.FixedSizeListArray.from_arrays(pa.array(v), width) for k, v in cells.items()}
        pq.write_table(pa.table({"case": self.ids} | table), path)

    @staticmethod
    def load(path: Path) -> "Rankings":
        table = pq.read_table(path)
        importance, order = (
            table[name].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
            for name in ("importance", "order")
        )
        names = table["names"][0].values.take(order[0].argsort()).to_pylist()
        return Rankings(table["case"].to_numpy(), importance, order, names)


@dataclass(frozen=True)
class Oracle(Part, kind="oracle"):
    """A control that no one can deploy: rankings come from the label and the unbought values."""

    rankings: Rankings
    opening: list[int]

    def score(self, state: State) -> np.ndarray:
        if id(self) not in state.memory:
            # A stop rule may be tuned on training cases beyond the ranked sample.
            ids = np.where(np.isin(state.ids, self.rankings.ids), state.ids, self.rankings.ids[0])
            state.memory[id(self)] = priorities(self.rankings.places(ids), self.opening)
        return state.memory[id(self)]


def priorities(places: np.ndarray, opening: list[int]) -> np.ndarray:
    """Scores that follow the opening and then each case's ranking: [cases, features]."""
    scores = -places.astype(np.float32)
    scores[:, opening] = np.arange(len(opening), 0, -1)
    return scores


def order_by_value(schema: Schema, importance: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Sort by importance per price; a group gets cheaper once its fee is paid.

    Free and unavailable features come last. All three arrays are [cases, features].
    """
    prices = schema.price_list
    worth = np.where(available & ~prices.free, importance.astype(np.float64) + 1e-12, -1.0)
    keys = worth / np.maximum(prices.prices + prices.fees, 1)
    if prices.fees.any():
        cases, leading = np.arange(len(worth)), np.zeros(worth.shape)
        for countdown in range(min(worth.shape[1], FEE_AWARE_PLACES), 0, -1):
            leading[cases, np.where(leading > 0, -np.inf, keys).argmax(axis=1)] = countdown
            keys = worth / np.maximum(prices.costs(leading > 0), 1)
        return np.lexsort((-keys, -leading), axis=1).astype(np.int32)
    return np.argsort(-keys, axis=1, kind="stable").astype(np.int32)


def random_order(dataset: Dataset, classifier: Classifier, _: object, run: "Run") -> Candidate:
    return Candidate(dataset.schema, RandomOrder(run.seed), classifier.backbone)


def oracle(
    dataset: Dataset, rankings: Rankings, sequences: "Sequences", stage1: Candidate, *_: object
) -> Candidate:
    return Candidate(dataset.schema, Oracle(rankings, sequences.opening), stage1.predictor)
