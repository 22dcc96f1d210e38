"""The models that a tree can be optimal for.

An item is one outcome of one feature; items are numbered feature by feature. The mass of a set
of items is, for each class, the weight of the cases that show them all.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from afa.core.errors import InputError

MISSING = -1
WORD = 64
LEAST_ROWS = 5  # behind any figure of a saved tree, so that none is one patient's

Known = tuple[int, ...]  # items, ascending


class Distribution:
    sizes: np.ndarray  # [features]: how many outcomes each has
    classes: int
    rows: float  # the most combinations of outcomes that can occur
    work: int  # numbers handled for each set of items
    # [features]: the share of cases that can have each, if some results lead to no state.
    available: np.ndarray | None = None

    def extend(self, known: np.ndarray, which: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Masses [new, classes] of the sets `known[which]` [new, depth] plus `items` [new]."""
        raise NotImplementedError

    def mass(self, known: Known) -> np.ndarray:  # [classes]
        raise NotImplementedError

    def after(self, known: Known, feature: int, outcome: int) -> Known:
        return tuple(sorted((*known, int(self.offsets[feature]) + outcome)))

    def bought(self, known: Known) -> np.ndarray:  # [features] bool
        return np.bincount(self.owners[list(known)], minlength=len(self.sizes)) > 0

    @cached_property
    def offsets(self) -> np.ndarray:  # [features]: the first item of each
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:  # [items]: the feature of each
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


class NaiveBayes(Distribution):
    """`prior` is P(class); `likelihoods` holds one [classes, outcomes] table for each feature."""

    def __init__(self, prior: ArrayLike, likelihoods: list[ArrayLike] | list[np.ndarray]) -> None:
        self.prior = np.asarray(prior, dtype=np.float64)
        self.likelihoods = [np.asarray(table, dtype=np.float64) for table in likelihoods]
        self.classes = self.work = self.prior.size
        if not self.likelihoods or any(t.shape[:-1] != (self.classes,) for t in self.likelihoods):
            raise InputError("give one table for each feature, with one row for each class")
        for table in (self.prior, *self.likelihoods):
            if not ((table >= 0).all() and (abs(table.sum(axis=-1) - 1) < 1e-6).all()):
                raise InputError(f"{table.tolist()} are not probabilities that sum to 1")
        self.sizes = np.array([table.shape[1] for table in self.likelihoods])
        self.rows = np.inf
        self.table = np.concatenate(self.likelihoods, axis=1).T  # [items, classes]

    def extend(self, known: np.ndarray, which: np.ndarray, items: np.ndarray) -> np.ndarray:
        return (self.prior * self.table[known].prod(axis=1))[which] * self.table[items]

    def mass(self, known: Known) -> np.ndarray:
        return self.prior * self.table[list(known)].prod(axis=0)

    def probabilities(self, outcomes: np.ndarray) -> np.ndarray:
        """P(class | the outcomes that are not MISSING): [cases, features] → [cases, classes]."""
        with np.errstate(divide="ignore"):
            terms = np.log(self.table + np.finfo(float).tiny)[outcomes + self.offsets]
            logs = np.log(self.prior) + (terms * (outcomes != MISSING)[..., None]).sum(axis=1)
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Beliefs:
    """Dirichlet counts for a naive Bayes model whose class shares are known."""

    prior: np.ndarray  # [classes]
    counts: tuple[np.ndarray, ...]  # per feature: [classes, outcomes]

    @staticmethod
    def tally(
        outcomes: np.ndarray, labels: np.ndarray, sizes: ArrayLike, classes: int
    ) -> "Beliefs":
        """Every count begins at 1 and takes in the cells that are not MISSING."""
        counts = []
        for column, size in zip(outcomes.T, np.asarray(sizes), strict=True):
            cells = (labels * size + column)[column != MISSING]
            counts.append(np.bincount(cells, minlength=classes * size).reshape(-1, size) + 1.0)
        return Beliefs(np.bincount(labels, minlength=classes) / len(labels), tuple(counts))

    def seeing(self, feature: int, label: int, outcome: int, times: int = 1) -> "Beliefs":
        outcomes = np.arange(self.counts[feature].shape[1])
        return self.adding(feature, label, times * (outcomes == outcome))

    def adding(self, feature: int, label: int, counts: np.ndarray) -> "Beliefs":
        table = self.counts[feature].copy()
        table[label] += counts
        return Beliefs(self.prior, (*self.counts[:feature], table, *self.counts[feature + 1 :]))

    @cached_property
    def model(self) -> NaiveBayes:
        """The posterior means."""
        return NaiveBayes(self.prior, [t / t.sum(axis=1, keepdims=True) for t in self.counts])


class Joint(Distribution):
    """A joint distribution, as cases: `outcomes` [rows, features] and `labels` [rows].

    Both count from 0; an outcome of -1 cannot be had. Rows weigh 1 unless `weights` is given.
    """

    def __init__(
        self,
        outcomes: ArrayLike,
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        sizes: ArrayLike | None = None,
        classes: int | None = None,
    ) -> None:
        self.outcomes = whole_numbers(outcomes, "outcomes", MISSING)
        self.labels = whole_numbers(labels, "labels", 0)
        if self.outcomes.ndim != 2 or self.labels.shape != self.outcomes.shape[:1]:
            raise InputError("outcomes must be a table with one row for each label")
        found = np.maximum(self.outcomes.max(axis=0) + 1, 1)
        self.sizes = found if sizes is None else np.asarray(sizes)
        self.classes = classes or max(2, int(self.labels.max()) + 1)
        self.rows = len(self.labels)

        # Each item is a set of rows, one bit a row. Each class starts a word, to be counted alone.
        words = np.bincount(self.labels, minlength=self.classes) // WORD + 1
        self._starts, self.work = np.cumsum(words) - words, int(words.sum())
        self._places = np.empty(len(self.labels), dtype=np.int64)
        for label, start in enumerate(self._starts):
            members = np.flatnonzero(self.labels == label)
            self._places[members] = start * WORD + np.arange(len(members))
        self._weights = None
        if weights is not None:
            given = np.asarray(weights, dtype=np.float64)
            if given.shape != self.labels.shape or given.min() < 0 or not 0 < given.sum() < np.inf:
                raise InputError("weights must be one number for each row, none negative")
            self._weights = np.zeros((self.work * WORD, self.classes))
            self._weights[self._places, self.labels] = given
            self.work *= WORD

    def extend(self, known: np.ndarray, which: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._weigh(self._showing(known)[which] & self._bits[items])

    def mass(self, known: Known) -> np.ndarray:
        return self._weigh(self._showing(np.array([known], dtype=np.int64)))[0]

    @cached_property
    def _bits(self) -> np.ndarray:  # [items + 1, words]; the last is every row
        sets = [
            self._pack(column == outcome)
            for column, size in zip(self.outcomes.T, self.sizes, strict=True)
            for outcome in range(size)
        ]
        return np.array([*sets, self._pack(self.labels >= 0)])

    def _pack(self, rows: np.ndarray) -> np.ndarray:
        flags = np.zeros(WORD * self.work if self._weights is None else self.work, dtype=bool)
        flags[self._places[rows]] = True
        return np.packbits(flags).view(np.uint64)

    def _showing(self, known: np.ndarray) -> np.ndarray:
        bits = np.tile(self._bits[-1], (len(known), 1))
        for items in known.T:
            bits &= self._bits[items]
        return bits

    def _weigh(self, bits: np.ndarray) -> np.ndarray:
        if self._weights is None:
            return np.add.reduceat(np.bitwise_count(bits), self._starts, axis=1, dtype=np.float64)
        return np.unpackbits(bits.view(np.uint8), axis=1) @ self._weights


def whole_numbers(numbers: ArrayLike, name: str, least: int) -> np.ndarray:
    array = np.asarray(numbers)
    if not (array.size and array.dtype.kind in "biuf" and (array >= least).all()) or (
        array.dtype.kind == "f" and (array % 1 != 0).any()
    ):
        raise InputError(f"{name} must be whole numbers from {least} up")
    return array.astype(np.int64)


class Blend(Distribution):
    """A state's mass is its rows' count, with the share `shrinkage` taken from naive Bayes.

    A state that fewer than `least_rows` rows show has no mass: such cases keep the decision made
    before the last purchase. So the search is no larger than that on the rows alone.
    """

    def __init__(self, cases: Joint, shrinkage: float, least_rows: int = LEAST_ROWS) -> None:
        self.cases, self.shrinkage, self.least_rows = cases, shrinkage, least_rows
        self.sizes, self.classes = cases.sizes, cases.classes
        self.rows, self.work = cases.rows, cases.work
        self.available = (cases.outcomes != MISSING).mean(axis=0)
        self._everyone = cases.mass(())

    def extend(self, known: np.ndarray, which: np.ndarray, items: np.ndarray) -> np.ndarray:
        counts = self.cases.extend(known, which, items)
        expected = (self._everyone * self.table[known].prod(axis=1))[which] * self.table[items]
        return self.mix(counts, expected) * (counts.sum(axis=1) >= self.least_rows)[:, None]

    def mass(self, known: Known) -> np.ndarray:
        counts = self.cases.mass(known)
        expected = self._everyone * self.table[list(known)].prod(axis=0)
        return self.mix(counts, expected) * (counts.sum() >= self.least_rows or not known)

    def mix(self, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (1 - self.shrinkage) * counts + self.shrinkage * expected

    @cached_property
    def table(self) -> np.ndarray:  # [items, classes]: P(available and this outcome | class)
        assert self.available is not None
        beliefs = Beliefs.tally(self.cases.outcomes, self.cases.labels, self.sizes, self.classes)
        return beliefs.model.table * self.available[self.owners, None]


def common_outcomes(outcomes: np.ndarray, least: int = LEAST_ROWS) -> np.ndarray:
    """Those of fewer than `least` cases become MISSING: a model would give their labels away."""
    common = outcomes.copy()
    for column in common.T:
        column[np.bincount(column - MISSING)[column - MISSING] < least] = MISSING
    return common
