"""The two-way questions that a box may ask, and the best one of each column for some cases."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

from afa.core.layouts import Column
from afa.selectors.flowchart.chart import FEWEST_CASES, MOST_NAMED, Question
from afa.selectors.flowchart.examples import Examples

RANGES = 64  # per column, at most
MOST_COLUMNS = 64
MOST_STEERED = 8  # features whose purchase a question may foretell
DIGIT_COST = 0.005  # each digit of a threshold has to earn this share of its gain


@dataclass(frozen=True)
class Best:
    """Each column's best question by one measure. Both arrays are [columns]."""

    worth: np.ndarray  # in money, over all the cases; 0 where there is no question
    index: np.ndarray  # for `Questions.question`


class Questions:
    """Values are binned. A question sends a run of bins, with or without the missing, one way."""

    def __init__(self, examples: Examples, penalties: np.ndarray) -> None:
        schema, self._penalties = examples.rules.schema, penalties
        self._targets, self._penalty_ranges = examples.targets, np.ptp(penalties, axis=1)
        prices = np.array([feature.price + feature.group_fee for feature in schema.features])
        varying = np.argsort(-prices * examples.bought.var(axis=0), kind="stable")[:MOST_STEERED]
        self._bought, self._purchase_prices = examples.bought[:, varying].round(), prices[varying]
        self.columns = _shortlist(examples)
        self._cuts: list[np.ndarray | None] = []
        self._ranks: list[np.ndarray] = []  # the bin of each range or category
        shares = np.bincount(examples.labels)[examples.labels] / len(examples)
        weights = 1 + 1 / shares / len(schema.classes)  # a rare class needs cuts in its own range
        codes, runs, starts = [], [], [0]
        for place, slot in enumerate(self.columns):
            column, cells = schema.columns[slot], examples.values[:, slot]
            known = ~np.isnan(cells)
            if count := category_count(column, cells[known]):
                cuts, outcomes = None, cells[known].astype(np.int64)
                ranks = _by_risk(outcomes, self._targets[known], count)
            else:
                cuts = round_cuts(column, cells[known], weights[known])
                outcomes, ranks = cuts.searchsorted(cells[known]), np.arange(len(cuts) + 1)
            codes.append(np.full(len(cells), starts[-1] + len(ranks), dtype=np.int32))
            codes[-1][known] = starts[-1] + ranks[outcomes]
            runs += [(place, *run) for run in _runs(cuts, len(ranks), not known.all())]
            starts.append(starts[-1] + len(ranks) + 1)  # the last bin is for missing values
            self._cuts.append(cuts)
            self._ranks.append(ranks)
        self._codes, self._starts = np.column_stack(codes), np.array(starts)
        self._place, self._low, self._high, self._with_missing, self._digits = np.array(runs).T
        self._firsts = self._place.searchsorted(np.arange(len(self.columns)))

    def best(self, rows: np.ndarray) -> tuple[Best, Best]:
        """By information, which also values what later boxes can do; and by penalties saved."""
        first, second, factor = self._sides(rows, self._targets[rows])
        whole = (first + second)[:, :1]
        informative, saving = (
            self._by_column(factor * (loss(whole) - loss(first) - loss(second)))
            for loss in (self._doubt, self._penalty)
        )
        return informative, saving

    def steering(self, rows: np.ndarray) -> Best:
        """By the price of the policy's purchases that the answer foretells."""
        bought, prices = self._bought[rows], self._purchase_prices
        first, second, factor = self._sides(rows, np.hstack([bought, 1 - bought]) / len(prices))
        parts = (first + second)[:, :1], first, second
        # Each side is taken to buy what most of its cases do; the others are priced as mistakes.
        whole, one, other = (prices @ np.minimum(*np.split(part, 2)) for part in parts)
        return self._by_column(factor * (whole - one - other) * len(prices))

    def _sides(self, rows: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        """The sums [kinds, questions] of `shares` [rows, kinds] on each side of every question,
        and a factor for its worth [questions]. A row's shares add up to one.
        """
        codes, starts = self._codes[rows], self._starts
        pointers = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
        members = csc_array((np.ones(codes.size), codes.ravel(), pointers), (starts[-1], len(rows)))
        binned = (members @ shares).T  # [kinds, bins]
        below, start = binned.cumsum(axis=1) - binned, starts[self._place]
        first = below.take(start + self._high, axis=1) - below.take(start + self._low, axis=1)
        first += binned.take(starts[self._place + 1] - 1, axis=1) * self._with_missing
        count = first.sum(axis=0).round()
        usable = np.minimum(count, len(rows) - count) >= FEWEST_CASES
        return first, shares.sum(axis=0)[:, None] - first, usable * (1 - DIGIT_COST * self._digits)

    def question(self, index: int) -> Question:
        place, low, high = self._place[index], self._low[index], self._high[index]
        column, cuts, ranks = int(self.columns[place]), self._cuts[place], self._ranks[place]
        if cuts is None:
            return Question(column, None, tuple(int(not low <= r < high) for r in ranks), 1)
        if high > len(cuts):
            return Question(column, (), (0,), 1)
        return Question(
            column, (float(cuts[high - 1]),), (0, 1), int(1 - self._with_missing[index])
        )

    def _doubt(self, mass: np.ndarray) -> np.ndarray:
        """Half the entropy in bits, which bounds the error; in money. [classes, …] → […]."""
        weighted = np.maximum(mass * self._penalty_ranges[:, None], 1e-30)
        total = weighted.sum(axis=0)
        return (total * np.log2(total) - (weighted * np.log2(weighted)).sum(axis=0)) / 2

    def _penalty(self, mass: np.ndarray) -> np.ndarray:
        return (self._penalties.T @ mass).min(axis=0)

    def _by_column(self, worth: np.ndarray) -> Best:
        most = np.maximum.reduceat(worth, self._firsts)
        tops = np.flatnonzero(worth == most[self._place])
        return Best(most, tops[tops.searchsorted(self._firsts)])


def category_count(column: Column, cells: np.ndarray) -> int:
    """0 for a column of measurements. One of zeros and ones reads better as two categories."""
    if column.kind == "categorical":
        return len(column.categories)
    is_flag = column.kind != "date" and column.form == "plain" and np.isin(cells, (0, 1)).all()
    return 2 if is_flag else 0


def round_cuts(column: Column, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The roundest number from each quantile of `cells` up to the next: float32, ascending."""
    distinct, which = np.unique(cells, return_inverse=True)
    if len(distinct) > RANGES:
        shares = np.bincount(which, weights).cumsum()
        distinct = distinct[np.unique(shares.searchsorted(np.linspace(0, shares[-1], RANGES)[:-1]))]
    if column.form == "hours":
        return np.unique(np.ceil(distinct[:-1] * 4) / 4)  # a clock can show a quarter exactly
    return np.array([_roundest(*pair) for pair in pairwise(distinct)], dtype=np.float32)


def _roundest(low: np.float32, high: np.float32) -> np.float32:
    """The multiple of the largest step, of … 10, 5, 1, 0.5 …, from `low` to short of `high`."""
    start, end = Decimal(str(low)), Decimal(str(high))
    top = (end - start).adjusted() + 1
    for exponent in range(top, top - 3, -1):
        for step in (Decimal(10) ** exponent, Decimal(10) ** exponent / 2):
            cut = (start / step).to_integral_value("ROUND_CEILING") * step
            if cut < end and np.float32(cut) < high:
                return np.float32(cut) + 0  # which drops the sign of a zero
    return low


def _runs(cuts: np.ndarray | None, bins: int, any_missing: bool) -> list[tuple[int, ...]]:
    """Each question's first bin, end bin, whether missing values join them, and its digits."""
    if cuts is None:
        lengths = range(1, MOST_NAMED + 1)
        named = [(low, low + n, 0, n) for n in lengths for low in range(bins - n + 1)]
        return [(0, 0, 0, 0), *named]
    digits = [len(Decimal(str(cut)).normalize().as_tuple().digits) for cut in cuts]
    sides = (0, 1) if any_missing else (0,)
    ranges = [(0, high, side, n) for high, n in enumerate(digits, 1) for side in sides]
    return [(0, bins, 0, 0), *ranges]  # the first asks only whether there is a result


def _by_risk(outcomes: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Each category's rank [count], so that neighbours have like shares of the classes."""
    mass = np.zeros((count, targets.shape[1]))
    np.add.at(mass, outcomes, targets)
    shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1)
    return shares[:, mass.sum(axis=0).argmax()].argsort(kind="stable").argsort()


def _shortlist(examples: Examples) -> np.ndarray:
    """Of a wide table: the columns that the policy sees most, and that go most with the label."""
    schema, values = examples.rules.schema, examples.values
    if schema.width <= MOST_COLUMNS:
        return np.arange(schema.width)
    known = ~np.isnan(values)
    means = np.nansum(values, axis=0, dtype=np.float64) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, values - means, 0)
    related = np.linalg.norm(examples.targets.T @ centred, axis=0)
    related /= np.maximum(np.linalg.norm(centred, axis=0), 1e-30)
    # A category's number means nothing, and a column may matter only together with another.
    worth = (examples.seen + 0.01) * (related + related.mean())
    return np.sort(np.argsort(-worth, kind="stable")[:MOST_COLUMNS])
