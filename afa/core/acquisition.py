"""The one acquisition loop, for training rollouts, evaluation, batches and live cases.

It alone enforces the budget, shared fees, availability and no repeats, and it hands policies and
predictors the bought values only.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Cases
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema

STOP = -1
VALUES_PER_BATCH = 2**22


@dataclass
class State:
    """All that a policy or predictor may see. Money is in units (see `afa.core.prices`)."""

    ids: Tensor  # [cases]: only the `oracle` and `random` controls use them
    known: Tensor  # [cases, width]: NaN unless bought or free
    mask: Tensor  # [cases, features]: bought or free
    order: Tensor  # [cases, step]: the purchases so far; STOP once a case has stopped
    costs: Tensor  # [cases, features]: each feature's price now, with its fee if still unpaid
    budget: Tensor  # [cases]
    spent: Tensor  # [cases]
    active: Tensor  # [cases]: what is returned for stopped cases is ignored
    probabilities: Tensor | None = None  # [cases, classes]: the predictor's, for this step
    memory: dict[Any, Any] = field(default_factory=dict)  # caches, keyed by their owner's id

    @property
    def step(self) -> int:
        return self.order.shape[1]

    @property
    def affordable(self) -> Tensor:  # [cases, features]
        return ~self.mask & (self.costs <= (self.budget - self.spent)[:, None])


class Predictor(Protocol):
    def predict(self, state: State) -> Tensor:
        """Class probabilities [cases, classes]. Called at most once per step."""


class Policy(Protocol):
    def score(self, state: State) -> Tensor:
        """How much each feature is wanted [cases, features]; -inf for not at all.

        The loop buys the highest that is affordable and available (the first, among equals), and
        stops a case that has none. Called at most once per step, but a live case skips steps.
        """


class Acquisition:
    """A batch of cases that advance one purchase at a time."""

    def __init__(
        self,
        schema: Schema,
        policy: Policy,
        predictor: Predictor | None,
        values: Tensor,  # [cases, width]: only the free features are read
        budget: Tensor,  # [cases], in units
        ids: Tensor | None = None,
    ) -> None:
        count, device, prices = len(values), values.device, schema.price_list
        self._policy, self._predictor = policy, predictor
        self._slots = torch.as_tensor(schema.slots, device=device)
        self._prices = torch.as_tensor(prices.prices, device=device)
        self._groups = torch.as_tensor(prices.groups, device=device)
        self._has_fees = bool(prices.fees.any())
        self._scores: Tensor | None = None
        free_values = torch.as_tensor(prices.free[schema.owners], device=device)
        mask = torch.as_tensor(prices.free, device=device).repeat(count, 1)
        self.unavailable = torch.zeros_like(mask)
        self.state = State(
            ids=torch.arange(count, device=device) if ids is None else ids,
            known=torch.where(free_values, values, torch.nan),
            mask=mask,
            order=torch.empty(count, 0, dtype=torch.long, device=device),
            costs=torch.as_tensor(prices.prices + prices.fees, device=device).expand(count, -1),
            budget=budget.to(device),
            spent=torch.zeros(count, dtype=torch.long, device=device),
            active=torch.ones(count, dtype=torch.bool, device=device),
        )
        self._predict()

    @torch.no_grad()
    def suggest(self) -> Tensor:
        """The feature to ask for next, or STOP: [cases]."""
        state = self.state
        allowed = state.affordable & ~self.unavailable & state.active[:, None]
        if not allowed.any():
            return torch.full_like(state.spent, STOP)
        if self._scores is None:
            self._scores = self._policy.score(state)
        best, features = self._scores.masked_fill(~allowed, -torch.inf).max(dim=1)
        return features.masked_fill(best == -torch.inf, STOP)

    def refuse(self, rows: Tensor, features: Tensor) -> None:
        """Record that these features cannot be had. That costs nothing and is not a step."""
        self.unavailable[rows, features] = True

    def buy(self, features: Tensor, values: Tensor) -> None:
        """Take one step. `features` [cases] holds STOP for the cases that are done.

        `values` [cases, widest feature] follows `schema.slots`.
        """
        state = self.state
        buying = features != STOP
        rows, bought = buying.nonzero()[:, 0], features[buying]
        if not (state.affordable[rows, bought] & state.active[rows]).all():
            raise ValueError("a purchase is a repeat, over budget, or for a case that has stopped")
        state.spent = state.spent.index_add(0, rows, state.costs[rows, bought])
        state.known[rows[:, None], self._slots[bought]] = values[rows]
        state.mask[rows, bought] = True
        state.order = torch.cat([state.order, features[:, None]], dim=1)
        state.active = buying
        if self._has_fees:
            fee_paid = (self._groups[features][:, None] == self._groups) & buying[:, None]
            state.costs = torch.where(fee_paid, self._prices, state.costs)
        self._scores = None
        self._predict()

    def step_from(self, values: Tensor) -> bool:
        """Buy each case's next feature out of `values` [cases, width]; False once all are done."""
        while True:
            features = self.suggest()
            asked = values.gather(1, self._slots[features])  # [cases, widest feature]
            missing = asked.isnan().all(dim=1) & (features != STOP)
            if not missing.any():
                break
            self.refuse(missing.nonzero()[:, 0], features[missing])
        if (features == STOP).all():
            return False
        self.buy(features, asked)
        return True

    @torch.no_grad()
    def _predict(self) -> None:
        if self._predictor is None:
            return
        state = self.state
        latest = self._predictor.predict(state)
        if state.probabilities is not None:
            latest = torch.where(state.active[:, None], latest, state.probabilities)
        state.probabilities = latest


@dataclass(frozen=True)
class Trace:
    """What was bought and believed. After a case stops, its spend and probabilities repeat."""

    order: np.ndarray  # [cases, steps], padded with STOP
    spent: np.ndarray  # [cases, steps + 1], in money
    probabilities: np.ndarray  # [cases, steps + 1, classes]; no classes without a predictor

    @property
    def lengths(self) -> np.ndarray:  # [cases]
        return (self.order != STOP).sum(axis=1)

    @staticmethod
    def join(traces: list["Trace"]) -> "Trace":
        padded = [trace.padded(max(t.order.shape[1] for t in traces)) for trace in traces]
        return Trace(
            np.concatenate([trace.order for trace in padded]),
            np.concatenate([trace.spent for trace in padded]),
            np.concatenate([trace.probabilities for trace in padded]),
        )

    def padded(self, steps: int) -> "Trace":
        after = ((0, 0), (0, steps - self.order.shape[1]))
        held = np.minimum(np.arange(steps + 1), self.order.shape[1])
        order = np.pad(self.order, after, constant_values=STOP)
        return Trace(order, self.spent[:, held], self.probabilities[:, held])


def acquire_batch(
    schema: Schema,
    policy: Policy,
    predictor: Predictor | None,
    values: Tensor,  # [cases, width]
    budget: Tensor,  # [cases], in units
    ids: Tensor | None = None,
    max_steps: int | None = None,
    predict_last: bool = False,
) -> Trace:
    """Run cases whose values are all at hand to their end.

    With `predict_last` the predictor is asked only then, and earlier probabilities are NaN.
    """
    acquisition = Acquisition(
        schema, policy, None if predict_last else predictor, values, budget, ids
    )
    state = acquisition.state
    spent, beliefs = [], []
    while True:
        spent.append(state.spent)
        beliefs.append(values[:, :0] if state.probabilities is None else state.probabilities)
        if state.step == max_steps or not acquisition.step_from(values):
            break
    if predict_last and predictor is not None:
        state.active = torch.ones_like(state.active)
        with torch.no_grad():
            last = predictor.predict(state)
        beliefs = [torch.full_like(last, torch.nan)] * state.step + [last]
    return Trace(
        state.order.cpu().numpy(),
        torch.stack(spent, dim=1).cpu().numpy() / UNITS_PER_MONEY,
        torch.stack(beliefs, dim=1).float().cpu().numpy(),
    )


def acquire(
    schema: Schema,
    policy: Policy,
    predictor: Predictor | None,
    cases: Cases,
    budget: float | np.ndarray | None = None,
    max_steps: int | None = None,
    predict_last: bool = False,
) -> Trace:
    """Run any number of cases. `budget` is money, for all or per case; by default the schema's."""
    budgets = np.broadcast_to(schema.budget if budget is None else budget, len(cases))
    amounts, which = np.unique(budgets, return_inverse=True)
    units = torch.tensor([to_units(amount) for amount in amounts])[which]
    traces = []
    for rows in batch_slices(schema, len(cases)):
        values = torch.tensor(cases.values[rows], dtype=torch.float32)
        ids = torch.tensor(cases.ids[rows])
        batch = values, units[rows], ids
        traces.append(acquire_batch(schema, policy, predictor, *batch, max_steps, predict_last))
    return Trace.join(traces)


def batch_slices(schema: Schema, count: int) -> list[slice]:
    """Cut `count` cases into batches that keep memory bounded."""
    size = int(np.clip(VALUES_PER_BATCH // schema.width, 16, 512 if schema.image else 2048))
    return [slice(start, start + size) for start in range(0, count, size)]
