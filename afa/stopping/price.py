"""Stopping when no purchase is worth its price, for any policy.

A one-step rule would stop before a cheap feature that only says which dear one matters. So a
regression learns what going on saves in all, later purchases and later stopping included. Its
targets are the predictor's own expected penalties, which are far less noisy than labels.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from afa.core.acquisition import acquire, batch_slices
from afa.core.dataset import Cases
from afa.core.folds import KNOWN_STARTS, draw_budgets, draw_known
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import STOP, State, reads_absence
from afa.core.stop_rules import Intervals
from afa.models.cross_fitting import Candidate
from afa.models.tables.trees import Trees, boost

POLICY_ITERATIONS = 3
MAX_STEPS = 40
MIN_SEQUENCES = 3000
RISK, PRICE, FEATURE = range(3)


@dataclass(frozen=True)
class WorthItsPrice(Part, kind="worth_its_price"):
    schema: Schema
    # The situation → the share of the expected penalty that going on saves; None if it never does.
    saving: Trees | None
    intervals: Intervals | None = None  # of a number

    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        if self.saving is None:
            return np.full_like(scores, -np.inf)
        scores = _within_risk(self, state, scores)
        asking = scores.max(axis=1) > -np.inf
        if asking.any():
            situations = _situations(self, state, scores)[asking]
            asking[asking] = np.asarray(self.saving.booster.predict(situations, num_threads=1)) > 0
        return np.where(asking[:, None], scores, -np.inf)

    def expected_saving(self, state: State, scores: np.ndarray) -> np.ndarray:
        """[cases]: of price plus penalty, by going on with the best of `scores`."""
        assert self.saving is not None
        share = self.saving.booster.predict(_situations(self, state, scores), num_threads=1)
        return np.minimum(np.asarray(share), 1) * _risk(self, state)


class _Rule(Protocol):
    @property
    def schema(self) -> Schema: ...

    @property
    def intervals(self) -> Intervals | None: ...


def _risk(rule: _Rule, state: State) -> np.ndarray:
    """The expected penalty of deciding now: [cases]."""
    assert state.probabilities is not None
    return (rule.intervals or rule.schema).expected_penalty(state.probabilities)


def _within_risk(rule: _Rule, state: State, scores: np.ndarray) -> np.ndarray:
    """No feature can save more than the whole expected penalty."""
    return np.where(state.costs / UNITS_PER_MONEY < _risk(rule, state)[:, None], scores, -np.inf)


def _situations(rule: _Rule, state: State, scores: np.ndarray) -> np.ndarray:
    """What the rule goes by: [cases, 6 + classes]."""
    assert state.probabilities is not None
    wanted = scores.argmax(axis=1)
    price = state.costs[np.arange(len(wanted)), wanted] / UNITS_PER_MONEY
    # Without prices a smaller budget has to be a prefix of the trace, so the rule ignores it.
    left = (state.budget - state.spent) / UNITS_PER_MONEY * rule.schema.priced
    spent = state.spent / UNITS_PER_MONEY
    columns = [_risk(rule, state), price, wanted, state.purchases, left, spent]
    return np.column_stack([*columns, state.probabilities]).astype(np.float32)


@dataclass
class _Recorder:
    """Notes, by step, each case's situation for each feature that it is about to order."""

    schema: Schema
    intervals: Intervals | None
    offers: dict[int, list[np.ndarray]] = field(default_factory=dict)
    orders: dict[int, list[np.ndarray]] = field(default_factory=dict)  # what each offer led to

    def restrict(self, state: State, scores: np.ndarray) -> np.ndarray:
        scores = _within_risk(self, state, scores)
        self.offers.setdefault(state.step, []).append(_situations(self, state, scores))
        ordered = scores.argmax(axis=1)
        if prerequisites := self.schema.prerequisites:
            ordered = prerequisites.chains(state).first_for(ordered, np.zeros_like(state.mask))
        self.orders.setdefault(state.step, []).append(ordered)
        return scores

    def situations(self, step: int, bought: np.ndarray) -> np.ndarray:
        """Of the purchases `bought` [cases] that were made; NaN for STOP."""
        offers = np.stack(self.offers[step])  # [offers, cases, situation]
        taken = (np.stack(self.orders[step]) == bought) & (bought != STOP)
        found = offers[taken.argmax(axis=0), np.arange(len(bought))]
        return np.where(taken.any(axis=0)[:, None], found, np.nan)


def stop_when_not_worth_it(method: Candidate, cases: Cases, seed: int) -> Candidate:
    """Fit the rule by policy iteration. No label is read."""
    schema = method.schema
    situations, risks, prices = _roll_out(_with_each_selector(method), cases, seed)
    taken = ~np.isnan(situations[..., RISK])  # [sequences, steps]
    if not taken.any():
        return method.stopping(price=WorthItsPrice(schema, None))
    categorical = np.arange(situations.shape[2]) == FEATURE
    go_on = taken.copy()
    for _ in range(POLICY_ITERATIONS):
        saved, cost_to_go = np.zeros(taken.shape), risks[:, -1]
        for step in reversed(range(taken.shape[1])):
            going_on = prices[:, step] + cost_to_go
            saved[:, step] = 1 - going_on / np.maximum(risks[:, step], 1e-9)
            cost_to_go = np.where(go_on[:, step], going_on, risks[:, step])
        rows = situations[taken], saved[taken]
        booster = boost(rows, None, categorical, 60, num_leaves=12, min_data_in_leaf=40)
        go_on[taken] = np.asarray(booster.predict(rows[0])) > 0
    rule = WorthItsPrice(schema, Trees.of(booster), intervals=method.intervals)
    return method.stopping(price=rule)


def _with_each_selector(method: Candidate) -> list[Method]:
    """Out of fold; and the refitted selector with the out-of-fold predictor.

    The rule serves both selectors. Their purchases can differ, and one that the rule has never
    met may look worthless to it: at the first step, that would stop every case.
    """
    unseen = method.out_of_fold()
    if unseen.selector is method.selector:
        return [unseen]
    return [unseen, replace(unseen, selector=method.selector)]


def _roll_out(
    methods: list[Method], cases: Cases, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per sequence and step: the situation (NaN once stopped), expected penalty and price paid."""
    schema, random, found = methods[0].schema, np.random.default_rng(seed), []
    if schema.priced:
        count = max(len(cases), MIN_SEQUENCES // len(methods))
        cases = cases[np.resize(np.arange(len(cases)), count)]
    asks = any(reads_absence(method.selector, method.predictor) for method in methods)
    steps = min(MAX_STEPS, len(schema.features) if asks else schema.most_steps)
    for method in methods:
        found.append(_sequences(method, cases, steps, random))
        if schema.columns:  # images have no known results
            some = cases.sample(1 + int(len(cases) * KNOWN_STARTS / (1 - KNOWN_STARTS)), seed)
            given = draw_known(len(some), schema.width, random, share=1)
            found.append(_sequences(method, some, steps, random, given))
    situations, risks, prices = map(np.concatenate, zip(*found, strict=True))
    return situations, risks, prices


def _sequences(
    method: Method,
    cases: Cases,
    steps: int,
    random: np.random.Generator,
    given: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    schema = method.schema
    budgets = draw_budgets(schema, len(cases), random)
    situations = np.full((len(cases), steps, 6 + len(schema.classes)), np.nan, dtype=np.float32)
    risks, prices = np.empty((len(cases), steps + 1)), np.empty((len(cases), steps))
    for rows in batch_slices(schema, len(cases)):
        recorder = _Recorder(schema, method.intervals)
        trace = acquire(
            schema,
            method.selector,
            method.predictor,
            cases[rows],
            budgets[rows],
            stop_rules=[recorder],
            max_steps=steps,
            given=None if given is None else given[rows],
        ).by_ask
        for step, bought in enumerate(trace.order.T):
            situations[rows, step] = recorder.situations(step, bought)
        trace = trace.padded(steps)
        risks[rows] = method.expected_penalty(trace.probabilities)
        prices[rows] = np.diff(trace.spent, axis=1)
    return situations, risks, prices
