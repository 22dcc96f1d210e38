"""Ordering in rounds, for any method: which features go together, how many, and whether any."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY, PriceList
from afa.core.schema import Schema
from afa.core.state import STOP, Choices, Plan, State
from afa.core.stop_rules import Intervals
from afa.core.tasks import entropy
from afa.core.trace import front
from afa.models.scaling import NormalScores, category_counts
from afa.models.tables.trees import Trees

MOST_FEATURES = 256  # whose overlap is measured
SMALLEST_WORTH = 1e-30
# The sizes that a round may have, besides that of its whole queue.
SIZES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 30, 45])
TRACKED_FEATURES = 24
TRACKED_CLASSES = 6
# Without penalties a case's whole budget counts as much as this share of the doubt that it starts
# from. That settles how a budget is spread over rounds; it stops no case.
BUDGET_IN_DOUBT = 0.1


@dataclass(frozen=True)
class Overlap(Part, kind="feature_overlap"):
    features: np.ndarray  # [covered], sorted; any other overlaps with none
    shares: np.ndarray  # [covered, covered]: of the second's variance, which the first explains

    @staticmethod
    def fit(schema: Schema, cases: Cases, importance: np.ndarray) -> "Overlap":
        """By squared correlation of normal scores, for the features of most `importance`."""
        features = np.sort(np.argsort(-importance, kind="stable")[:MOST_FEATURES])
        slots = [schema.slots_of(feature) for feature in features]
        columns, sizes = np.concatenate(slots), np.array([len(own) for own in slots])
        values = cases.values[:, columns]
        for index in np.flatnonzero(category_counts(schema)[columns]):
            values[:, index] = _mean_labels(values[:, index], cases.labels)
        scores = np.nan_to_num(NormalScores.fit(values).transform(values))
        scores /= np.linalg.norm(scores, axis=0) + 1e-6
        starts = sizes.cumsum() - sizes
        best = np.maximum.reduceat(np.square(scores.T @ scores), starts, axis=0)
        shares = np.add.reduceat(best, starts, axis=1) / sizes
        return Overlap(features, shares.clip(max=0.999).astype(np.float32))

    def discount(self, worth: np.ndarray, ordered: np.ndarray) -> None:
        """Cut `worth` [cases, features] to what is still new beside `ordered` [cases]."""
        places = self.features.searchsorted(ordered).clip(max=len(self.features) - 1)
        covered = self.features[places] == ordered
        worth[:, self.features] *= 1 - self.shares[places] * covered[:, None]


def _mean_labels(categories: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """An order for categories that is the same however they are spelt."""
    present = ~np.isnan(categories)
    codes = categories[present].astype(np.int64)
    means = np.bincount(codes, labels[present]) / np.maximum(np.bincount(codes), 1)
    ordered = categories.copy()
    ordered[present] = means[codes]
    return ordered


@dataclass(frozen=True)
class Queue:
    """Features in order of worth. The first few, however many, make a round that keeps the rules.

    Each array is [cases, longest + 1].
    """

    features: np.ndarray  # padded with STOP
    wanted: np.ndarray  # each one itself, or the feature that requires it
    prices: np.ndarray  # of the features before this place, in units
    # [cases, features], where the selector says: the share of the doubt that each should settle
    settles: np.ndarray | None = None
    due: np.ndarray | int = 0  # [cases]: so many of the first are mandatory

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.features != STOP).sum(axis=1)

    def options(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising sizes [cases, options], and which of them are neither 0 nor a repeat."""
        longest = self.lengths.max()
        sizes = np.minimum(np.append(SIZES[longest > SIZES], longest), self.lengths[:, None])
        sizes = np.maximum(sizes, np.reshape(self.due, (-1, 1)))
        return sizes, np.diff(sizes, axis=1, prepend=0) > 0

    def settled(self) -> np.ndarray:
        """By the features up to each place, the best of them, and the rest: [cases, places, 3]."""
        assert self.settles is not None
        own = np.take_along_axis(self.settles, self.features, axis=1) * (self.features != STOP)
        total, best = own.cumsum(axis=1), np.maximum.accumulate(own, axis=1)
        return np.stack([total, best, self.settles.sum(axis=1, keepdims=True) - total], axis=2)


def round_of(queues: list[Queue], picked: np.ndarray, sizes: np.ndarray) -> Plan:
    """For each case, the first `sizes` [cases] features of the queue that it `picked` [cases]."""
    features, wanted = np.full((2, len(sizes), max(q.features.shape[1] for q in queues)), STOP)
    for which, queue in enumerate(queues):
        rows, places = picked == which, slice(queue.features.shape[1])
        features[rows, places], wanted[rows, places] = queue.features[rows], queue.wanted[rows]
        sizes = np.maximum(sizes, queue.due)
    kept = np.arange(max(1, sizes.max())) < sizes[:, None]
    return Plan(
        features=np.where(kept, features[:, : kept.shape[1]], STOP),
        wanted=np.where(kept, wanted[:, : kept.shape[1]], STOP),
        runner_up=wanted[np.arange(len(sizes)), sizes],
    )


def by_rank(scores: np.ndarray) -> np.ndarray:
    """Worth for scores that give an order and no amounts: [cases, features] → the same."""
    ranks = np.argsort(-scores, axis=1, kind="stable").argsort(axis=1)
    return np.where(scores > -np.inf, 1 / (1 + ranks), -np.inf)


def queue_up(
    prices: PriceList,
    state: State,
    choices: Choices,
    worth: np.ndarray,  # [cases, features]: per unit of money; -inf for what is not wanted
    overlap: Overlap | None = None,
    most: np.ndarray | None = None,  # [cases], in units: no round is worth more
) -> Queue:
    """With `overlap`, worth falls with what the round will tell anyway, and rises once the round
    pays a feature's fee. Without, the order is kept.

    A feature that must wait brings in its prerequisites, and its own price is set aside.
    """
    count, chains = len(worth), choices.chains
    rows, waiting = np.arange(count), choices.allowed & (worth > -np.inf)
    worth = np.maximum(worth, SMALLEST_WORTH, dtype=np.float64)
    left, due = state.budget - state.spent - choices.reserved, choices.due
    if due is not None:
        waiting, most = waiting | due, None if most is None else most + prices.totals(due)
    left = left if most is None else np.minimum(left, most)
    ordered, covered = np.zeros_like(waiting), np.zeros(waiting.shape, dtype=np.int64)
    places = []
    while True:
        costs = own = prices.costs(ordered)
        if chains is not None:
            costs = np.where(chains.waits > 0, state.costs, own)
            for feature, missing in chains.missing.items():
                costs[:, feature] -= (covered * missing).sum(axis=1)
        fits = waiting & (costs <= left[:, None])
        if not fits.any():
            break
        keys = worth * state.costs / np.maximum(costs, 1) if overlap else worth
        keys = keys if due is None else np.where(due, np.inf, keys)
        wanted = np.where(fits.any(axis=1), np.where(fits, keys, -1).argmax(axis=1), STOP)
        features = wanted if chains is None else chains.first_for(wanted, ordered)
        adding = np.flatnonzero(features != STOP)
        cells, price = (adding, features[adding]), own[rows, features] * (features != STOP)
        ordered[cells], waiting[cells], covered[cells] = True, False, price[adding]
        left = left - price
        if choices.overlaps:
            had = choices.overlaps.columns(ordered) | ~np.isnan(state.known)
            waiting &= ~choices.overlaps.within(had) | (False if due is None else due)
        if chains is not None:
            later = np.where(features == STOP, wanted, STOP)
            chain = chains.missing_for(later) & (covered == 0)
            chain |= later[:, None] == np.arange(len(prices.features))
            left = left - costs[rows, later] * (later != STOP)
            covered, waiting = np.where(chain, prices.prices, covered), waiting & ~chain
        if overlap:
            overlap.discount(worth, wanted)
        places.append(np.stack([features, np.where(features == STOP, STOP, wanted), price]))
    queue = _closed_up(np.stack(places, axis=2) if places else np.empty((3, count, 0), np.int64))
    return queue if due is None else replace(queue, due=(due & ordered).sum(axis=1))


def _closed_up(places: np.ndarray) -> Queue:
    """From features, wanted features and prices [3, cases, places], with gaps where one waits."""
    features, wanted, prices = np.take_along_axis(places, front(places[0] != STOP)[None], axis=2)
    padded = (np.pad(a, ((0, 0), (0, 1)), constant_values=STOP) for a in (features, wanted))
    return Queue(next(padded), next(padded), np.pad(prices.cumsum(axis=1), ((0, 0), (1, 0))))


@dataclass(frozen=True)
class AllAtOnce(Part, kind="all_at_once"):
    """Orders all that the selector wants. Later rounds are for what had to wait or was left."""

    schema: Schema
    count: int

    def plan(self, state: State, choices: Choices) -> Plan:
        queue = queue_up(self.schema.price_list, state, choices, by_rank(choices.scores))
        return round_of([queue], picked=np.zeros_like(queue.lengths), sizes=queue.lengths)


@dataclass(frozen=True)
class TwoSteps(Part, kind="two_steps"):
    """`first` for everyone, then the rest of the list for the cases that are still in doubt."""

    schema: Schema
    first: list[int]
    least_penalty: float  # the expected penalty from which a case goes on
    count: int = 2

    def plan(self, state: State, choices: Choices) -> Plan:
        assert state.probabilities is not None
        first = np.isin(np.arange(len(self.schema.features)), self.first) & choices.allowed
        # A case that already has the first step's results goes straight to the second.
        begins = first.any(axis=1, keepdims=True) & (state.rounds_left == self.count)
        penalty = self.schema.task.expected_penalty(state.probabilities)
        in_doubt = penalty[:, None] >= self.least_penalty
        scores = np.where(np.where(begins, first, in_doubt), choices.scores, -np.inf)
        return AllAtOnce(self.schema, self.count).plan(state, replace(choices, scores=scores))


def expected_loss(
    schema: Schema, probabilities: np.ndarray, budget: float | np.ndarray, prior_entropy: float
) -> np.ndarray:
    """What deciding now is expected to lose: [cases]. It and `budget` are in money."""
    if schema.minimises_cost:
        return schema.task.expected_penalty(probabilities)
    return entropy(probabilities) * budget / (BUDGET_IN_DOUBT * max(prior_entropy, 0.01))


@dataclass(frozen=True)
class Options(Part, kind="round_options"):
    """The rounds that a case can choose from: the first few features of either of two queues.

    One follows the selector's scores, which suit the case. The other follows its usual purchases,
    which include features that help only together with others.
    """

    schema: Schema
    usual: np.ndarray  # [features]: the share of cases that ask for it, one feature at a time
    overlap: Overlap | None  # None for a list, which has one queue: its order
    scores_are_rates: bool  # of information per unit of money, and not just an order
    prior_entropy: float
    intervals: Intervals | None = None  # of a number
    # Whether an option is described by what it should tell this case. Otherwise a result counts
    # only if it moves the probabilities, and one that says which test matters is wasted.
    reads_results: bool = False  # as in the policies that were stored without it

    @cached_property
    def _tracked(self) -> np.ndarray:
        return np.argsort(-self.usual, kind="stable")[:TRACKED_FEATURES]

    @cached_property
    def _categories(self) -> list[int]:
        """Their columns. By numbers, the trees would learn single cases."""
        kinds = [column.kind for column in self.schema.columns]
        return np.flatnonzero(np.isin(kinds, ("categorical", "yes_no")))[:TRACKED_FEATURES].tolist()

    def expected_loss(self, state: State) -> np.ndarray:
        assert state.probabilities is not None
        if self.intervals and self.schema.minimises_cost:
            return self.intervals.expected_penalty(state.probabilities)
        budget = state.budget / UNITS_PER_MONEY
        return expected_loss(self.schema, state.probabilities, budget, self.prior_entropy)

    def queues(self, state: State, choices: Choices) -> list[Queue]:
        prices, most = self.schema.price_list, None
        if self.schema.minimises_cost:  # no round can save more than the whole expected penalty
            most = (self.expected_loss(state) * float(UNITS_PER_MONEY)).astype(np.int64)
        worths = [choices.scores if self.scores_are_rates else by_rank(choices.scores)]
        if self.overlap:
            wants_any = (choices.scores > -np.inf).any(axis=1, keepdims=True)
            worths.append(np.where(wants_any & (self.usual > 0), self.usual, -np.inf))
        queues = [queue_up(prices, state, choices, worth, self.overlap, most) for worth in worths]
        if not (self.reads_results and self.scores_are_rates):
            return queues
        assert state.probabilities is not None
        doubt = np.maximum(entropy(state.probabilities), 1e-6)[:, None]
        settles = np.maximum(choices.scores, 0) * np.maximum(state.costs, 1) / doubt
        return [replace(queue, settles=settles) for queue in queues]

    def situation(self, state: State) -> np.ndarray:
        """[cases, figures]."""
        assert state.probabilities is not None
        left, had = state.budget - state.spent, state.mask[:, self._tracked].astype(np.float32)
        had[state.unavailable[:, self._tracked]] = -1
        classes = state.probabilities[:, :TRACKED_CLASSES]
        beliefs = np.column_stack(
            [self.expected_loss(state), entropy(state.probabilities), classes]
        )
        # Before any result, beliefs differ only by the fold that a case was held out in.
        beliefs[np.isnan(state.known).all(axis=1)] = -1
        money = [left / UNITS_PER_MONEY, left / np.maximum(state.budget, 1)]
        figures = [beliefs, *money, state.mask.sum(axis=1), had]
        if self.reads_results and not self.scores_are_rates:  # then only the results can say it
            figures.append(state.known[:, self._categories])
        return np.column_stack(figures).astype(np.float32)

    def describe(self, state: State, queue: Queue, which: int) -> np.ndarray:
        """Each option of queue number `which`, in its situation: [options, figures]."""
        sizes, valid = queue.options()
        rows, sizes = np.nonzero(valid)[0], sizes[valid]
        price = queue.prices[rows, sizes]
        left = (state.budget - state.spent)[rows] - price
        places = np.full((len(valid), len(self.usual) + 1), queue.features.shape[1])
        np.put_along_axis(places, queue.features, np.arange(queue.features.shape[1])[None], 1)
        figures = [
            np.full(len(rows), which),
            sizes,
            price / UNITS_PER_MONEY,
            left / UNITS_PER_MONEY,
            left / np.maximum(state.budget[rows], 1),
        ]
        if queue.settles is not None:
            most_telling = state.costs[rows, queue.settles.argmax(axis=1)[rows]]
            figures += [queue.settled()[rows, sizes - 1], most_telling / UNITS_PER_MONEY]
        included = places[:, self._tracked][rows] < sizes[:, None]
        return np.column_stack([*figures, included, self.situation(state)[rows]]).astype(np.float32)


@dataclass(frozen=True)
class LearnedRounds(Part, kind="learned_rounds"):
    count: int
    options: Options
    # By the rounds left, from one on; the last serves any more. An option → what is still lost
    # or spent after it, as a share of the expected loss. None where no case had anything to order.
    remainders: list[Trees | None]
    markup: float = 0.0  # on each price, to keep a mean budget

    def plan(self, state: State, choices: Choices) -> Plan:
        assert state.rounds_left
        queues, loss = self.options.queues(state, choices), self.options.expected_loss(state)
        stops = self.options.schema.minimises_cost
        trees = self.remainders[min(state.rounds_left, len(self.remainders)) - 1]
        least = loss.astype(np.float64) if stops else np.full(len(loss), np.inf)
        least[np.broadcast_to(queues[0].due, len(loss)) > 0] = np.inf  # it cannot decide yet
        picked, picked_sizes = np.zeros((2, len(loss)), dtype=np.int64)
        paid = np.zeros(len(loss))
        for which, queue in enumerate(queues):
            sizes, valid = queue.options()
            remainders = np.ones(sizes.shape)
            if trees and valid.any():
                remainders[valid] = predicted(trees, self.options.describe(state, queue, which))
            if not stops and state.rounds_left == 1:  # as one at a time, the budget is spent
                valid &= sizes == queue.lengths[:, None]
            prices = np.take_along_axis(queue.prices, sizes, axis=1) / UNITS_PER_MONEY
            totals = np.where(
                valid, (1 + self.markup) * prices + remainders * loss[:, None], np.inf
            )
            better = totals.min(axis=1) < least
            least[better], picked[better] = totals.min(axis=1)[better], which
            picked_sizes[better] = sizes[better, totals.argmin(axis=1)[better]]
            paid[better] = prices[better, totals.argmin(axis=1)[better]]
        plan = round_of(queues, picked, picked_sizes)
        return replace(plan, saving=loss - least + self.markup * paid) if stops else plan


def predicted(trees: Trees, figures: np.ndarray) -> np.ndarray:
    """[rows, figures] → shares [rows]."""
    return np.asarray(trees.booster.predict(figures, num_threads=1))
