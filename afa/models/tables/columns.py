"""The columns that the generative models cover, on one numeric scale, and their absence.

A column whose being unavailable says something about the class gets a second one: 1 if it was
asked for and not to be had, 0 if it came, and unknown until it is asked for. So every model reads
absence as it reads any other result.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.scaling import NormalScores, category_counts

FALSE_FINDING = 0.01  # the chance that any column of a table passes for telling by accident
FEWEST_CASES = 10  # with the value, and without it
VALUE_BINS = 5
DRAWS, FEWEST_DRAWS = 20_000, 1000  # of the test: for the whole table, and for each column

MAX_COLUMNS = 96


@dataclass(frozen=True)
class Absence(Part, kind="absence"):
    schema: Schema
    columns: np.ndarray  # [telling]: positions in the table
    present: np.ndarray  # [telling]: the share of training cases that have the value

    @staticmethod
    def fit(schema: Schema, cases: Cases, enabled: bool = True) -> "Absence":
        findings = absence_findings(schema, cases) if enabled else []
        columns = np.array([found.column for found in findings], dtype=np.int64)
        present = np.array([1 - found.share_absent for found in findings], dtype=np.float32)
        return Absence(schema, columns, present)

    @cached_property
    def slots(self) -> np.ndarray:
        """The table's column that each stands for: [columns + telling]."""
        return np.concatenate([np.arange(self.schema.width), self.columns])

    @property
    def categories(self) -> np.ndarray:
        """As `category_counts`: [columns + telling]."""
        return np.pad(category_counts(self.schema), (0, len(self.columns)))

    def extend(self, values: np.ndarray) -> np.ndarray:
        """For cases that were asked everything: [cases, columns] → [cases, columns + telling]."""
        if not len(self.columns):
            return values
        return np.hstack([values, np.isnan(values[:, self.columns])], dtype=np.float32)

    def known(self, state: State) -> np.ndarray:
        """[cases, columns + telling]; NaN for all that has not been asked."""
        if not len(self.columns):
            return state.known
        features = self.schema.owners[self.columns]
        answered = ~np.isnan(state.known[:, self.schema.slots[features]]).all(axis=2)
        asked = state.unavailable[:, features] | (state.mask[:, features] & answered)
        if overlaps := self.schema.overlaps:
            settled = (state.mask | state.unavailable) & overlaps.shared
            asked |= overlaps.columns(settled)[:, self.columns]
        absent = np.isnan(state.known[:, self.columns])
        added = np.where(absent & ~asked, np.nan, absent)
        return np.hstack([state.known, added], dtype=np.float32)


@dataclass(frozen=True)
class AbsenceFinding:
    column: int
    share_absent: float
    class_shares_absent: list[float]  # among the cases without the value
    class_shares_present: list[float]
    mainly_absence: bool  # whether it is there says more than what it is


def absence_findings(schema: Schema, cases: Cases) -> list[AbsenceFinding]:
    """By a Monte Carlo G-test of the whole table, in which a group counts as one case at most."""
    from scipy.special import chdtri

    absent, classes = np.isnan(cases.values), len(schema.classes)
    counts = absent.sum(axis=0)
    gappy = np.flatnonzero(np.minimum(counts, len(cases) - counts) >= FEWEST_CASES)
    if not len(gappy):
        return []
    tables = np.stack([_counts(absent[:, c].astype(int), cases.labels, classes) for c in gappy])
    information, independent = _information(tables), _effective_size(cases)
    # The chi-squared limit passes too many with few cases to a class, but spares most simulations.
    telling = 2 * independent * information >= chdtri(classes - 1, FALSE_FINDING / len(gappy))
    if telling.any():
        telling &= information > _reached_by_chance(tables * independent / len(cases)) + 1e-12
    findings = []
    for index in np.flatnonzero(telling):
        column, table, told = int(gappy[index]), tables[index], information[index]
        lacks = absent[:, column]
        values = cases.values[~lacks, column]
        edges = np.unique(values)
        if schema.columns[column].kind != "categorical":
            edges = np.quantile(values, np.arange(1, VALUE_BINS) / VALUE_BINS)
        by_value = _information(_counts(edges.searchsorted(values), cases.labels[~lacks], classes))
        present, missing = (table / table.sum(axis=1, keepdims=True)).tolist()
        share = float(lacks.mean())
        mainly_absence = bool(told > (1 - share) * by_value)
        findings.append(AbsenceFinding(column, share, missing, present, mainly_absence))
    return findings


def _effective_size(cases: Cases) -> float:
    """Kish's: the number of groups if they are equally large, and fewer if they are not."""
    if cases.groups is None:
        return len(cases)
    sizes = np.unique(cases.groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _reached_by_chance(tables: np.ndarray) -> float:
    """The information that any of `tables` [columns, 2, classes] exceeds with `FALSE_FINDING`.

    Each is drawn anew with its margins kept. Their chances are added, so the columns' gaps may
    depend on each other in any way.
    """
    random, draws = np.random.default_rng(0), max(FEWEST_DRAWS, DRAWS // len(tables))
    sizes = np.ceil(tables[0].sum(axis=0) - 1e-9).astype(np.int64)  # [classes]
    reached = []
    for lacking in tables[:, 1].sum(axis=1):
        absent = random.multivariate_hypergeometric(sizes, max(1, round(lacking)), draws)
        reached.append(_information(np.stack([sizes - absent, absent], axis=1)))
    return float(np.sort(reached, axis=None)[-int(FALSE_FINDING * draws)])


def without_telling_gaps(dataset: Dataset, seed: int) -> Dataset:
    """With values hidden at random, until every class lacks each telling column equally often.

    A model that is fitted to a selector's masks would otherwise read absence from what was bought
    in its place.
    """
    cases, random = dataset.development, np.random.default_rng(seed)
    values, sizes = cases.values.copy(), np.maximum(np.bincount(cases.labels), 1)
    for finding in absence_findings(dataset.schema, cases):
        lacking = np.bincount(cases.labels, np.isnan(values[:, finding.column])) / sizes
        chances = (lacking.max() - lacking) / np.maximum(1 - lacking, 1e-9)
        values[random.random(len(cases)) < chances[cases.labels], finding.column] = np.nan
    hidden, count = replace(cases, values=values), len(dataset.train)
    return replace(dataset, train=hidden[:count], validation=hidden[count:])


def _counts(outcomes: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    size = (outcomes.max() + 1) * classes
    return np.bincount(outcomes * classes + labels, minlength=size).reshape(-1, classes)


def _information(counts: np.ndarray) -> np.ndarray:
    """Between the rows and the columns of counts, in nats: [..., rows, columns] → [...]."""
    joint = counts / counts.sum(axis=(-2, -1), keepdims=True)
    apart = joint.sum(axis=-1, keepdims=True) * joint.sum(axis=-2, keepdims=True)
    ratios = np.divide(joint, apart, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratios)).sum(axis=(-2, -1))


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
        every = absence or Absence.fit(schema, cases, enabled=False)
        values, counts, classes = every.extend(cases.values), every.categories, len(schema.classes)
        truth = np.eye(classes, dtype=np.float32)[cases.labels]
        truth -= truth.mean(axis=0)
        ranks = np.full((len(counts), max(1, counts.max())), np.nan, dtype=np.float32)
        for column in np.flatnonzero(counts):
            ranks[column] = 0
            ranks[column, : counts[column]] = _by_class(values[:, column], counts[column], truth)
        ordered = _as_ordered(values, ranks)
        if (measured := cases.measured) is not None:
            measured = np.pad(measured, [(0, 0), (0, len(every.columns))], constant_values=True)
        scaling = NormalScores.fit(ordered, measured)
        separation = ((np.nan_to_num(scaling.transform(ordered)).T @ truth) ** 2).sum(axis=1)
        prices = np.maximum(schema.price_list.prices[schema.owners[every.slots]], 1)
        merits = np.stack([importance[every.slots], separation, separation / prices])
        lists = np.argsort(-merits, kind="stable")
        columns = np.array(list(dict.fromkeys(chain(*lists.T.tolist())))[:limit])
        return CoveredColumns(columns, ranks[columns], scaling.of_columns(columns), absence)

    @property
    def reads_absence(self) -> bool:
        return self.absence is not None and len(self.absence.columns) > 0

    def owners(self, schema: Schema) -> np.ndarray:  # [covered]
        return schema.owners[self.slots]

    @property
    def slots(self) -> np.ndarray:  # [covered]: see `Absence.slots`
        return self.columns if self.absence is None else self.absence.slots[self.columns]

    def narrowed(self, positions: np.ndarray) -> "CoveredColumns":
        ranks, scaling = self.category_ranks[positions], self.scaling.of_columns(positions)
        return CoveredColumns(self.columns[positions], ranks, scaling, self.absence)

    @property
    def bends(self) -> bool:
        """Whether some ordered column has enough values for its scaling to matter."""
        graded = np.count_nonzero(np.diff(self.scaling.knots), axis=1) > 3
        return bool((graded & np.isnan(self.category_ranks[:, 0])).any())

    def unbent(self, values: np.ndarray) -> "CoveredColumns":
        """With each column only shifted and stretched, to fit `values` [cases, all columns]."""
        straight = replace(self, scaling=replace(self.scaling, scores=self.scaling.knots))
        seen = np.ma.masked_invalid(straight.transform(values).astype(np.float64))
        mean, spread = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
        span = np.ptp(self.scaling.knots.astype(np.float64), axis=1)
        spread = np.maximum(spread, span / 20) + 1e-30
        scores = (self.scaling.knots - mean[:, None]) / spread[:, None]
        return replace(self, scaling=replace(self.scaling, scores=scores.astype(np.float32)))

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
