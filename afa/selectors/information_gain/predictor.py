"""Fitting a network and boosted trees to the masks that the selectors make, and pooling them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.core.state import Predictor
from afa.core.tasks import Numbers, log_loss, softmax
from afa.models.backbone import load_weights, predictor_loss, weights_of
from afa.models.calibration import SAME_ERROR
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.ensemble import MaskedTrees, Pool
from afa.models.tables.network import SCALED_RANGE, KnownNetwork, basis
from afa.models.tables.objectives import objective_of
from afa.models.tables.torch_network import TorchMlp
from afa.models.tables.trees import MORE_ROUNDS, Rows, Trees, boost
from afa.models.training import Losses, Run, shuffled_batches, train
from afa.selectors.information_gain.rollouts import Rollouts

FEWEST_KNOTS, MOST_KNOTS = 5, 16
STEPS_PER_CASE = 6
# An epoch has at least this many rollouts, so that a small table gets enough updates.
FEWEST_ROLLOUTS = 3500
# From this many cases on, the network trains longer, with less dropout.
TYPICAL_CASES, MOST_GROWTH = 4000, 8
DROPOUT, PRIOR = 0.25, 1.0
UNITS, MOST_UNITS = 64, 512  # the first grows with the root of the cases
MAX_VALIDATION_CASES = 2000

ROWS = 60_000
COLUMNS = 100
MAX_ROUNDS, MAX_TREES = 200, 400
CASES_PER_LEAF = 25
# Each class needs its own trees, so with many the network and the mixture do better for the time.
MOST_CLASSES = 10

# How firmly, in cases, the weights hold to their defaults.
PRIOR_PRECISION = 50.0
SMALLEST_WEIGHT = 0.04


class _Examples:
    def __init__(
        self, rollouts: Rollouts, covered: CoveredColumns, knots: np.ndarray, run: Run
    ) -> None:
        self.schema, cases = rollouts.schema, rollouts.cases
        tensor = partial(torch.as_tensor, device=run.device)
        _, first, case_of = np.unique(cases.ids, return_index=True, return_inverse=True)
        scores = covered.transform(cases.values[first])
        self.terms = tensor(basis(knots, scores))  # [cases, covered, 1 + knots]
        self.case_of, self.labels = tensor(case_of), tensor(cases.labels)  # [rollouts]
        self.lengths = tensor(rollouts.lengths)  # [rollouts]
        self.known_from = tensor(rollouts.known_from[:, covered.slots])

    def loss(self, network: TorchMlp, rows: Tensor, offsets: Tensor) -> Tensor:
        """On steps spread over each rollout, shifted by `offsets` [rows, 1] from 0 to 1."""
        count = min(STEPS_PER_CASE, int(self.lengths.max()) + 1)
        shares = ((torch.arange(count) + offsets) / count).to(self.terms.device)
        steps = (shares * (self.lengths[rows, None] + 1)).long()  # [rows, count]
        known = (self.known_from[rows, None] <= steps[..., None]).float()
        by_column = self.terms[self.case_of[rows]].transpose(0, 1) @ network.table
        logits = network.classify(known @ by_column.transpose(0, 1) + network.bias)
        return predictor_loss(self.schema, logits, self.labels[rows])


def fit_network(
    name: str,
    covered: CoveredColumns,
    rollouts: Rollouts,
    *,
    held_out: Rollouts | None,
    schedule: Schedule,
    effort: float,
    run: Run,
    start: KnownNetwork | None = None,
) -> KnownNetwork:
    """From `start` it trains half as long."""
    cases = len(np.unique(rollouts.cases.ids))
    growth = max(1.0, cases / TYPICAL_CASES)
    knots = start.knots if start else knots_of(covered, rollouts.cases)
    units = 32 * max(1, round(UNITS / 32 * (effort * max(1, cases / 2000)) ** 0.5))
    units = len(start.weights["bias"]) if start else min(units, MOST_UNITS)
    network = known_mlp(rollouts.schema, covered, knots, units, DROPOUT / growth**1.5, cases)
    if start:
        load_weights(network, start.weights)
    network.to(run.device)
    training = _Examples(rollouts, covered, knots, run)
    count = max(len(rollouts.cases), FEWEST_ROLLOUTS)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(count, schedule.batch_size):
            rows = batch % len(rollouts.cases)
            loss = training.loss(network, rows, torch.rand(len(rows), 1))
            yield {"predictor_loss": loss, "prior_loss": network.prior_loss()}

    validate = None
    if held_out:
        checking = _Examples(held_out, covered, knots, run)
        rows = torch.arange(min(len(held_out.cases), MAX_VALIDATION_CASES))

        def validate() -> float:
            return float(checking.loss(network, rows, rows[:, None] % 10 / 10))

    # A number's levels lie along one line, so they are as easy as two classes.
    classes = objective_of(rollouts.schema).classes or 2
    share = effort * (0.5 if start else 1)
    epochs = schedule.epochs * share * min(growth, classes / 2, 2)
    updates = schedule.max_updates * share * min(growth * (classes / 2) ** 0.5, MOST_GROWTH)
    longer = {"epochs": max(1, round(epochs)), "max_updates": max(1, round(updates))}
    train(name, network, schedule.model_copy(update=longer), run, count, epoch_losses, validate)
    return KnownNetwork(covered, knots, weights_of(network))


def known_mlp(
    schema: Schema,
    covered: CoveredColumns,
    knots: np.ndarray,
    units: int,
    dropout: float,
    cases: int,
) -> TorchMlp:
    """A `KnownNetwork` to be trained on so many `cases`."""
    slopes = np.tile(np.arange(knots.shape[1] + 1) == 0, (len(knots), 1))  # [covered, 1 + knots]
    return TorchMlp(
        slopes=slopes,
        bends=np.isnan(covered.category_ranks[:, :1]) & ~slopes,
        units=units,
        classes=len(schema.classes),
        dropout=dropout,
        prior=PRIOR / cases,
    )


def knots_of(covered: CoveredColumns, cases: Cases) -> np.ndarray:
    """[covered, knots]: at a column's values if they are few enough, else evenly spaced."""
    scores = covered.transform(cases.sample(TYPICAL_CASES, 0).values)
    even = int(np.clip(len(np.unique(cases.ids)) ** (1 / 3) / 2.5, FEWEST_KNOTS, MOST_KNOTS))
    values = [np.unique(column[~np.isnan(column)]) for column in scores.T]
    limits = np.where(np.isnan(covered.category_ranks[:, 0]), even, MOST_KNOTS)
    spaced = np.linspace(-SCALED_RANGE, SCALED_RANGE, even)
    own = [v if 0 < len(v) <= most else spaced for v, most in zip(values, limits, strict=True)]
    count = max(2, *map(len, own))
    padded = [np.append(k, k[-1] + 1e3 * np.arange(1, count - len(k) + 1)) for k in own]
    return np.array(padded, dtype=np.float32)


class TreeFitter:
    def __init__(
        self, covered: CoveredColumns, rollouts: Rollouts, effort: float, seed: int
    ) -> None:
        assert covered.absence is not None
        self.absence, self.objective = covered.absence, objective_of(rollouts.schema)
        self.classes = self.objective.classes or 2  # as far as the work goes
        uses = (rollouts.known_from <= rollouts.lengths[:, None]).sum(axis=0)[self.absence.slots]
        self.columns = np.sort(np.argsort(-uses, kind="stable")[: max(1, int(COLUMNS * effort))])
        self.random = np.random.default_rng(seed)
        count = int(np.clip(effort * ROWS // len(rollouts.cases), 1, 3))
        self.rows = self._snapshots(rollouts, count)
        # A case gives many rows, which must not count as that many independent cases.
        self.repeats = len(self.rows[1]) / len(np.unique(rollouts.cases.ids))
        # What trees can learn is limited by the cases outside the commonest class.
        uncommon = np.bincount(rollouts.cases.labels) * count / self.repeats
        leaves = int((uncommon.sum() - uncommon.max()) / CASES_PER_LEAF)
        self.settings: dict[str, Any] = {
            "num_leaves": int(np.clip(leaves, 4, 24 if self.classes == 2 else 12)),
            "min_data_in_leaf": int(3 * self.repeats),
            "lambda_l2": 2 * self.repeats,
            "feature_fraction": 0.4 if len(self.columns) > 30 else 1.0,
            "learning_rate": 0.15,
            "seed": seed,
        }

    def stopped_on(self, held_out: Rollouts) -> list[MaskedTrees]:
        """None with many classes."""
        if self.classes > MOST_CLASSES:
            return []
        rows = self._snapshots(held_out, 5)
        trees = self._fit(min(MAX_ROUNDS, MAX_TREES // self.classes), rows)
        error = float(self.objective.losses(trees.logits(rows[0]), rows[1]).mean())
        spread = self.objective.spread(error)
        return [MaskedTrees(self.columns, [], trees, self.absence, spread)]

    def as_long_as(self, earlier: Sequence[MaskedTrees]) -> MaskedTrees:
        rounds = np.mean([one.trees.booster.current_iteration() for one in earlier])
        trees = self._fit(int(np.ceil(MORE_ROUNDS * rounds)), None)
        return MaskedTrees(self.columns, [], trees, self.absence, earlier[0].spread)

    def _fit(self, rounds: int, held_out: Rows | None) -> Trees:
        classes, categorical = self.objective.classes, self.absence.categories[self.columns] > 0
        return Trees.of(boost(self.rows, classes, categorical, rounds, held_out, **self.settings))

    def _snapshots(self, rollouts: Rollouts, count: int) -> Rows:
        """`count` steps of each rollout, more often early ones, with NaN for unknown."""
        draws = (np.arange(count) + self.random.random((len(rollouts.cases), count))) / count
        steps = (draws**1.3 * (rollouts.lengths[:, None] + 1)).astype(int)  # [cases, count]
        known = rollouts.known_from[:, None, self.absence.slots[self.columns]] <= steps[..., None]
        values = self.absence.extend(rollouts.cases.values)[:, None, self.columns]
        targets = self.objective.targets(rollouts.cases).repeat(count)
        return np.where(known, values, np.float32("nan")).reshape(steps.size, -1), targets


def fit_pool(defaults: np.ndarray, rollouts: Rollouts) -> Callable[[list[Predictor]], Pool]:
    """What pools some members, from their out-of-fold predictions in `rollouts`."""
    cases, steps = np.nonzero(rollouts.step_weights)
    logs = rollouts.predictions[cases, steps].astype(np.float64)  # [steps, members, classes]
    shares, task = rollouts.step_weights[cases, steps], rollouts.schema.task
    truth = replace(rollouts.cases, values=rollouts.cases.values[:, :0])[cases]
    one_hot = np.eye(logs.shape[2])[truth.labels]

    def log_losses(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pooled = softmax(weights @ logs)
        slopes = np.einsum("nk,nmk->m", (pooled - one_hot) * shares[:, None], logs)
        return log_loss(pooled, truth.labels) @ shares, slopes

    weights, arithmetic = _fit_weights(log_losses, defaults), False
    if isinstance(task, Numbers):  # the sharper geometric mean stays only if it errs no more
        numbers = task.standardised(task.truth(truth))
        errors = np.exp(logs) @ task.positions - numbers[:, None]  # [steps, members]
        least = np.average(errors**2, 0, shares).min() + 1e-9

        def squared_errors(weights: np.ndarray) -> tuple[float, np.ndarray]:
            mix = weights / weights.sum()
            slopes = 2 * (shares * (errors @ mix)) @ errors / least
            return slopes @ mix / 2, (slopes - slopes @ mix) / weights.sum()

        mix = _fit_weights(squared_errors, defaults)
        geometric = shares @ np.square(softmax(weights @ logs) @ task.positions - numbers) / least
        if geometric > SAME_ERROR * squared_errors(mix)[0]:
            weights, arithmetic = mix / mix.sum(), True
    kept = np.flatnonzero(weights)
    return lambda members: Pool([members[i] for i in kept], weights[kept].tolist(), arithmetic)


def _fit_weights(
    loss_and_slopes: Callable[[np.ndarray], tuple[float, np.ndarray]], defaults: np.ndarray
) -> np.ndarray:
    """[members]; 0 for one that is not worth its time."""

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        (loss, slopes), moved = loss_and_slopes(weights), weights - defaults
        return loss + PRIOR_PRECISION * moved @ moved / 2, slopes + PRIOR_PRECISION * moved

    weights = minimize(objective, defaults, jac=True, bounds=[(1e-6, 2)] * len(defaults)).x
    return np.where(weights >= min(SMALLEST_WEIGHT, weights.max()), weights, 0)
