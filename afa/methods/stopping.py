"""Stopping when no purchase is worth its price, for any policy.

A one-step rule would stop before a cheap feature that only says which dear one matters. So a
regression learns what going on saves in all, later purchases and later stopping included. Its
targets are the predictor's own expected penalties, which are far less noisy than labels.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import Policy, State, acquire, batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method, penalty_matrix
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.methods.orders import OrderPolicy
from afa.models.tables.trees import Trees, boost

POLICY_ITERATIONS = 3
MAX_STEPS = 40
MIN_SEQUENCES = 3000
RISK, PRICE, FEATURE = range(3)


@dataclass(frozen=True)
class WorthItsPrice(Part, kind="worth_its_price"):
    schema: Schema
    policy: Policy
    saving: Trees  # the situation → the share of the expected penalty that going on saves

    def score(self, state: State) -> Tensor:
        scores = _within_risk(self.schema, state, self.policy.score(state))
        situations = _situations(self.schema, state, scores).numpy()
        go_on = torch.tensor(np.asarray(self.saving.booster.predict(situations, num_threads=1)) > 0)
        return scores.where(go_on[:, None], -torch.inf)


def _risk(schema: Schema, state: State) -> Tensor:
    """The expected penalty of deciding now: [cases]."""
    assert state.probabilities is not None
    return (state.probabilities @ torch.tensor(penalty_matrix(schema)).float()).amin(dim=1)


def _within_risk(schema: Schema, state: State, scores: Tensor) -> Tensor:
    """No feature can save more than the whole expected penalty."""
    worthwhile = state.costs / UNITS_PER_MONEY < _risk(schema, state)[:, None]
    return scores.where(worthwhile & state.affordable, -torch.inf)


def _situations(schema: Schema, state: State, scores: Tensor) -> Tensor:
    """What the rule goes by: [cases, 6 + classes]."""
    assert state.probabilities is not None
    wanted = scores.argmax(dim=1)
    price = state.costs.gather(1, wanted[:, None])[:, 0] / UNITS_PER_MONEY
    # Without prices a smaller budget has to be a prefix of the trace, so the rule ignores it.
    left = (state.budget - state.spent) / UNITS_PER_MONEY * schema.priced
    step = torch.full_like(price, state.step)
    columns = [_risk(schema, state), price, wanted, step, left, state.spent / UNITS_PER_MONEY]
    return torch.cat([torch.stack([c.float() for c in columns], dim=1), state.probabilities], dim=1)


@dataclass
class _Recorder:
    schema: Schema
    policy: Policy
    situations: list[Tensor] = field(default_factory=list)

    def score(self, state: State) -> Tensor:
        scores = _within_risk(self.schema, state, self.policy.score(state))
        self.situations.append(_situations(self.schema, state, scores))
        return scores


def stop_when_not_worth_it(method: Method, cases: Cases, seed: int) -> Method:
    """Fit the rule by policy iteration. No label is read."""
    schema = method.schema
    situations, risks, prices = _roll_out(method, cases, seed)
    taken = ~np.isnan(situations[..., RISK])  # [sequences, steps]
    if not taken.any():
        return replace(method, policy=OrderPolicy([]))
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
    return replace(method, policy=WorthItsPrice(schema, method.policy, Trees.of(booster)))


def _roll_out(method: Method, cases: Cases, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per sequence and step: the situation (NaN once stopped), expected penalty and price paid."""
    schema = method.schema
    budgets = np.full(len(cases), schema.budget)
    if schema.priced:
        cases = cases[np.resize(np.arange(len(cases)), max(len(cases), MIN_SEQUENCES))]
        shares = np.minimum(1, 2 * np.random.default_rng(seed).random(len(cases)))
        budgets = np.round(shares, 2) * schema.budget
    steps = min(MAX_STEPS, schema.most_steps)
    situations = np.full((len(cases), steps, 6 + len(schema.classes)), np.nan, dtype=np.float32)
    risks, prices = np.empty((len(cases), steps + 1)), np.empty((len(cases), steps))
    for rows in batch_slices(schema, len(cases)):
        recorder = _Recorder(schema, method.policy)
        trace = acquire(schema, recorder, method.predictor, cases[rows], budgets[rows], steps)
        for step in range(trace.order.shape[1]):
            buying = (trace.lengths > step)[:, None]
            situations[rows, step] = np.where(buying, recorder.situations[step].numpy(), np.nan)
        trace = trace.padded(steps)
        risks[rows] = (trace.probabilities @ penalty_matrix(schema)).min(axis=2)
        prices[rows] = np.diff(trace.spent, axis=1)
    return situations, risks, prices
