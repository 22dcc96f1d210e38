"""The columns that the generative models cover, on one numeric scale."""

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.methods.refine.absence import Absence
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
    absence: Absence | None = None  # its added columns count as the table's last

    @staticmethod
    def fit(
        schema: Schema,
        cases: Cases,
        importance: np.ndarray,  # [columns]: by boosted trees, which see what class means do not
        absence: Absence | None = None,
        limit: int = MAX_COLUMNS,
    ) -> "CoveredColumns":
        added = 0 if absence is None else len(absence.columns)
        values, owners = cases.values, schema.owners
        if absence:
            values, owners = absence.extend(values), absence.owners
            importance = np.append(importance, importance[absence.columns])
        counts, classes = np.pad(category_counts(schema), (0, added)), len(schema.classes)
        truth = np.eye(classes, dtype=np.float32)[cases.labels]
        truth -= truth.mean(axis=0)
        ranks = np.full((len(counts), max(1, counts.max())), np.nan, dtype=np.float32)
        for column in np.flatnonzero(counts):
            ranks[column] = 0
            ranks[column, : counts[column]] = _by_class(values[:, column], counts[column], truth)
        ordered = _as_ordered(values, ranks)
        scaling = NormalScores.fit(ordered)
        separation = ((np.nan_to_num(scaling.transform(ordered)).T @ truth) ** 2).sum(axis=1)
        prices = np.maximum(schema.price_list.prices[owners], 1)
        lists = np.argsort(-np.stack([importance, separation, separation / prices]), kind="stable")
        columns = np.array(list(dict.fromkeys(chain(*lists.T.tolist())))[:limit])
        return CoveredColumns(columns, ranks[columns], scaling.of_columns(columns), absence)

    @property
    def reads_absence(self) -> bool:
        return self.absence is not None and len(self.absence.columns) > 0

    def owners(self, schema: Schema) -> np.ndarray:  # [covered]
        return (self.absence or schema).owners[self.columns]

    def narrowed(self, positions: np.ndarray) -> "CoveredColumns":
        parts = self.columns[positions], self.category_ranks[positions]
        return CoveredColumns(*parts, self.scaling.of_columns(positions), self.absence)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Of cases that have been asked everything: [cases, all columns] → [cases, covered]."""
        values = self.absence.extend(values) if self.absence else values
        return self.scaling.transform(_as_ordered(values[:, self.columns], self.category_ranks))

    def scores(self, state: State) -> np.ndarray:
        """What is known so far: [cases, covered], NaN elsewhere."""
        self.findings(state)
        scores: np.ndarray = state.memory[id(self)]["scores"]
        return scores

    def findings(self, state: State) -> list[Finding]:
        """Everything known so far. A panel or the free columns give several findings in a step."""
        if id(self) not in state.memory:
            scores = np.full((len(state.known), len(self.columns)), np.nan, dtype=np.float32)
            state.memory[id(self)] = {"step": -1, "scores": scores, "findings": []}
        memory = state.memory[id(self)]
        if memory["step"] < state.step:
            known = (self.absence.known(state) if self.absence else state.known)[:, self.columns]
            fresh, rows = ~np.isnan(known) & np.isnan(memory["scores"]), np.arange(len(known))
            while fresh.any():
                column = fresh.argmax(axis=1)
                found, cell = fresh[rows, column], np.nan_to_num(known[rows, column])
                category = cell.clip(0, self.category_ranks.shape[1] - 1).astype(np.int64)
                rank = self.category_ranks[column, category]
                score = self.scaling.transform_cells(np.where(np.isnan(rank), cell, rank), column)
                memory["findings"].append(Finding(column, score, found))
                memory["scores"][found, column[found]] = score[found]
                fresh[rows, column] = False
            memory["step"] = state.step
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
