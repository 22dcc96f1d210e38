"""The columns whose being unavailable says something about the class.

Each gets a second column, which is 1 if it was asked for and not to be had, 0 if it came, and
unknown until it is asked for. So every model reads absence as it reads any other result.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State

FALSE_FINDING = 0.01  # the chance that any column of a table passes for telling by accident
FEWEST_CASES = 10  # with the value, and without it
VALUE_BINS = 5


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
    def owners(self) -> np.ndarray:
        """The feature of each column, the added ones last: [width + telling]."""
        return np.concatenate([self.schema.owners, self.schema.owners[self.columns]])

    def extend(self, values: np.ndarray) -> np.ndarray:
        """For cases that have been asked everything: [cases, width] → [cases, width + telling]."""
        if not len(self.columns):
            return values
        return np.hstack([values, np.isnan(values[:, self.columns])], dtype=np.float32)

    def known(self, state: State) -> np.ndarray:
        """[cases, width + telling]; NaN for all that has not been asked."""
        if not len(self.columns):
            return state.known
        features = self.schema.owners[self.columns]
        answered = ~np.isnan(state.known[:, self.schema.slots[features]]).all(axis=2)
        asked = state.unavailable[:, features] | (state.mask[:, features] & answered)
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
    """By a G-test, in which cases that share a group count as one."""
    from scipy.special import chdtri

    absent, classes = np.isnan(cases.values), len(schema.classes)
    counts = absent.sum(axis=0)
    gappy = np.flatnonzero(np.minimum(counts, len(cases) - counts) >= FEWEST_CASES)
    independent = len(cases) if cases.groups is None else len(np.unique(cases.groups))
    findings = []
    for column in gappy.tolist():
        lacks = absent[:, column]
        table = _counts(lacks.astype(np.int64), cases.labels, classes)
        told = _information(table)
        if 2 * independent * told < chdtri(classes - 1, FALSE_FINDING / len(gappy)):
            continue
        values = cases.values[~lacks, column]
        edges = np.unique(values)
        if schema.columns[column].kind != "categorical":
            edges = np.quantile(values, np.arange(1, VALUE_BINS) / VALUE_BINS)
        by_value = _information(_counts(edges.searchsorted(values), cases.labels[~lacks], classes))
        present, missing = (table / table.sum(axis=1, keepdims=True)).tolist()
        share = float(lacks.mean())
        findings.append(
            AbsenceFinding(column, share, missing, present, told > (1 - share) * by_value)
        )
    return findings


def without_telling_gaps(dataset: Dataset, seed: int) -> Dataset:
    """With values hidden at random, until every class lacks each telling column equally often.

    A model that is fitted to a planner's masks would otherwise read absence from what was bought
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


def _information(counts: np.ndarray) -> float:
    """Between the rows and the columns of a table of counts, in nats."""
    joint = counts / counts.sum()
    apart, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return float((joint[seen] * np.log(joint[seen] / apart[seen])).sum())
