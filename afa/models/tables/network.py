"""The masked network for tables: a two-layer MLP on the known values.

Its first layer is a sum of one term per known column, so a purchase adds one term, however many
columns the table has. `TableNetwork` reads every column in the order of purchase, for the paper's
steps; `KnownNetwork` reads the covered columns and their absence, for `refined`. `torch_network`
trains both.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import STOP, State
from afa.core.tasks import softmax
from afa.models.masked_network import Layers, MaskedNetwork, Reading, Weights, hidden_layers
from afa.models.scaling import NormalScores, category_counts
from afa.models.tables.columns import CoveredColumns

if TYPE_CHECKING:
    from afa.models.tables.torch_network import TableBackbone

# An ordered column has a slope, and bends between this many points of its scaled range.
BENDS = 5
SCALED_RANGE = 2.0


class EmbeddingRows:
    """Where each column's embeddings lie: its slope, then one per category or bend."""

    def __init__(self, schema: Schema, scaling: NormalScores) -> None:
        self.slots, self.real_slots, self.scaling = schema.slots, schema.real_slots, scaling
        self.categories = category_counts(schema)  # [columns]
        self.counts = 1 + np.where(self.categories > 0, self.categories, BENDS)
        self.first = self.counts.cumsum() - self.counts

    def of(self, values: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The embeddings that make up each term of `features` [cases, count], and their shares.

        Both are [cases, count, 3 × widest]. The shares are 0 for STOP and for an empty cell.
        """
        columns = self.slots[features]  # [cases, count, widest]
        cells = values[np.arange(len(values))[:, None, None], columns]
        present = ~np.isnan(cells) & self.real_slots[features] & (features != STOP)[..., None]
        cells, is_category = np.where(present, cells, 0), self.categories[columns] > 0
        scaled = self.scaling.transform_cells(cells, columns)
        place = np.clip((scaled / SCALED_RANGE + 1) / 2, 0, 1 - 1e-6) * (BENDS - 1)
        place = np.where(is_category, cells, place)
        lower, first = np.floor(place), self.first[columns]
        below = first + 1 + lower.astype(np.int64)
        rows = np.stack([first, below, below + ~is_category], axis=-1)
        shares = np.stack([np.where(is_category, 1, scaled), 1 + lower - place, place - lower], -1)
        shape = *features.shape, 3 * self.slots.shape[1]
        return rows.reshape(shape), (shares * present[..., None]).reshape(shape)


def _reading(layers: Layers, sums: np.ndarray) -> Reading:
    embedding = hidden_layers(layers, sums)
    return embedding, softmax(layers.linear("head", embedding))


@dataclass(frozen=True, eq=False)
class TableNetwork(MaskedNetwork, Layers, Part, kind="table_backbone"):
    schema: Schema
    config: dict[str, Any]  # the arguments of `TableBackbone`
    weights: Weights

    @cached_property
    def _embedding_rows(self) -> EmbeddingRows:
        return EmbeddingRows(self.schema, self.config["scaling"])

    def trainable(self) -> "TableBackbone":
        from afa.models.tables.torch_network import TableBackbone

        return TableBackbone.of(self)

    def new_cache(self, state: State) -> dict[str, Any]:
        return {"given": state.given}

    def read(self, known: np.ndarray, order: np.ndarray, cache: dict[str, Any]) -> Reading:
        if order.shape[1]:
            new = known if cache.get("given") is None else np.where(cache["given"], np.nan, known)
            cache["sum"] = cache["sum"] + self._terms(new, order[:, -1], cache)
        else:
            cache["sum"] = self._first_sums(known, cache)
        return _reading(self, cache["sum"])

    def _first_sums(self, known: np.ndarray, cache: dict[str, Any]) -> np.ndarray:
        """Of what is free or given: [cases, units].

        A sweep holds each case once for every budget, so equal rows are summed once.
        """
        given, free = cache.get("given"), self.schema.price_list.free
        first, shown = np.flatnonzero(free), free[self.schema.owners]
        if given is not None:
            first, shown = np.union1d(first, self.schema.owners[given.any(axis=0)]), shown | given
        known = np.ascontiguousarray(np.where(shown, known, np.nan))
        rows = known.view(f"V{known.shape[1] * known.itemsize}")[:, 0]
        _, once, which = np.unique(rows, return_index=True, return_inverse=True)
        known = known[once]
        terms = (self._terms(known, np.full(len(once), feature), cache) for feature in first)
        sums = sum(terms, np.tile(self.weights["bias"], (len(once), 1)))
        if "counted" in cache:
            cache["counted"] = cache["counted"][which]
        return sums[which]

    def _terms(self, known: np.ndarray, features: np.ndarray, cache: dict[str, Any]) -> np.ndarray:
        """In the first layer, of one feature per case: [cases, units]."""
        if overlaps := self.schema.overlaps:  # a column counts once, however it was bought
            known = np.where(counted := cache.get("counted", False), np.nan, known)
            brought = (overlaps.holds[features] > 0) & (features != STOP)[:, None]
            cache["counted"] = counted | (brought & ~np.isnan(known))
        rows, shares = self._embedding_rows.of(known, features[:, None])
        return (shares @ self.weights["table"][rows[:, 0]])[:, 0]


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
class KnownNetwork(Layers, Part, kind="known_network"):
    covered: CoveredColumns
    knots: np.ndarray  # [covered, knots]
    weights: Weights

    @property
    def reads_absence(self) -> bool:
        return self.covered.reads_absence

    def predict(self, state: State) -> np.ndarray:
        return _reading(self, self.first_layer(state))[1]

    def first_layer(self, state: State) -> np.ndarray:  # [cases, units]
        if id(self) not in state.memory:
            state.memory[id(self)] = [0, np.tile(self.weights["bias"], (len(state.known), 1))]
        used, sums = memory = state.memory[id(self)]
        for column, score, found in self.covered.findings(state)[used:]:
            terms = basis(self.knots[column[found]], score[found])
            sums[found] += (terms[:, None] @ self.weights["table"][column[found]])[:, 0]
            memory[0] += 1
        return np.asarray(sums)
