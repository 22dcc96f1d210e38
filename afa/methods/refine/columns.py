"""The columns that the generative models cover, on one numeric scale."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.scaling import NormalScores, category_counts

MAX_COLUMNS = 96


class Finding(NamedTuple):
    """At most one newly known cell per case."""

    column: np.ndarray  # [cases]: a position among the covered columns
    score: np.ndarray  # [cases]
    found: np.ndarray  # [cases] bool


@dataclass(frozen=True)
class CoveredColumns(Part, kind="covered_columns"):
    columns: np.ndarray  # [covered]: positions in the table, most promising first
    category_ranks: np.ndarray  # [covered, most categories]; NaN for an ordered column
    scaling: NormalScores

    @staticmethod
    def fit(schema: Schema, cases: Cases, importance: np.ndarray) -> "CoveredColumns":
        """`importance` [columns] is the explained model's; it sees what class means do not."""
        counts, classes = category_counts(schema), len(schema.classes)
        truth = np.eye(classes, dtype=np.float32)[cases.labels]
        truth -= truth.mean(axis=0)
        ranks = np.full((schema.width, max(1, counts.max())), np.nan, dtype=np.float32)
        for column in np.flatnonzero(counts):
            ranks[column] = 0
            ranks[column, : counts[column]] = _by_class(
                cases.values[:, column], counts[column], truth
            )
        ordered = _as_ordered(cases.values, ranks)
        scaling = NormalScores.fit(ordered)
        separation = ((np.nan_to_num(scaling.transform(ordered)).T @ truth) ** 2).sum(axis=1)
        prices = np.maximum(schema.price_list.prices[schema.owners], 1)
        lists = np.argsort(-np.stack([importance, separation, separation / prices]), kind="stable")
        columns = np.array(list(dict.fromkeys(chain(*lists.T.tolist())))[:MAX_COLUMNS])
        return CoveredColumns(columns, ranks[columns], scaling.of_columns(columns))

    def transform(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, covered]; NaN stays NaN."""
        return self.scaling.transform(_as_ordered(values[:, self.columns], self.category_ranks))

    def findings(self, state: State) -> list[Finding]:
        """Everything known so far. A panel or the free columns give several findings in a step."""
        memory = state.memory.setdefault(id(self), {"step": -1, "seen": False, "findings": []})
        if memory["step"] < state.step:
            known = state.known[:, self.columns]
            present, rows = ~np.isnan(known), np.arange(len(known))
            fresh = present ^ memory["seen"]
            while fresh.any():
                column = fresh.argmax(axis=1)
                found, cell = fresh[rows, column], np.nan_to_num(known[rows, column])
                category = cell.clip(0, self.category_ranks.shape[1] - 1).astype(np.int64)
                rank = self.category_ranks[column, category]
                score = self.scaling.transform_cells(np.where(np.isnan(rank), cell, rank), column)
                memory["findings"].append(Finding(column, score, found))
                fresh[rows, column] = False
            memory.update(step=state.step, seen=present)
        findings: list[Finding] = memory["findings"]
        return findings


def _by_class(cells: np.ndarray, count: int, truth: np.ndarray) -> np.ndarray:
    """Ranks [count] that put categories with like classes side by side."""
    present = ~np.isnan(cells)
    sums = np.zeros((count, truth.shape[1]))
    np.add.at(sums, cells[present].astype(int), truth[present])
    sizes = np.bincount(cells[present].astype(int), minlength=count)[:, None] + 5
    direction = np.linalg.svd(sums / np.sqrt(sizes), full_matrices=False)[2][0]
    return (sums / sizes @ direction).argsort(kind="stable").argsort()


def _as_ordered(values: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    ordered = values.copy()
    for column in np.flatnonzero(~np.isnan(ranks[:, 0])):
        present = ~np.isnan(values[:, column])
        ordered[present, column] = ranks[column, values[present, column].astype(int)]
    return ordered
