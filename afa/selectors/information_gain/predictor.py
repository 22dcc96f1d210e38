"""Fitting a network and boosted trees to the masks that the selectors make, and pooling them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from afa.core.folds import folds
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.core.state import Predictor
from afa.core.tasks import softmax
from afa.models.backbone import load_weights, predictor_loss, weights_of
from afa.models.scaling import category_counts
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.ensemble import CrossFittedPool, MaskedTrees, Pool, stacked_inputs
from afa.models.tables.network import KnownNetwork, basis
from afa.models.tables.objectives import objective_of
from afa.models.tables.torch_network import TorchMlp
from afa.models.tables.trees import Rows, Trees, boost
from afa.models.training import Losses, Run, shuffled_batches, train
from afa.selectors.information_gain.rollouts import Rollouts, Snapshots

FEWEST_KNOTS, MOST_KNOTS = 5, 16
SCALED_RANGE = 2.0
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
MORE_ROUNDS = 1.15  # for the last fit, which has a third more cases

# How firmly, in cases, the weights hold to their defaults.
PRIOR_PRECISION = 50.0
SMALLEST_WEIGHT = 0.04
FOLDS = 3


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
        self.known_from = tensor(rollouts.columns_known_from[:, covered.slots])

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
    knots = start.knots if start else _knots(covered, rollouts, cases)
    units = 32 * max(1, round(UNITS / 32 * (effort * max(1, cases / 2000)) ** 0.5))
    slopes = np.tile(np.arange(knots.shape[1] + 1) == 0, (len(knots), 1))  # [covered, 1 + knots]
    network = TorchMlp(
        slopes=slopes,
        bends=np.isnan(covered.category_ranks[:, :1]) & ~slopes,
        units=len(start.weights["bias"]) if start else min(units, MOST_UNITS),
        classes=len(rollouts.schema.classes),
        dropout=DROPOUT / growth**1.5,
        prior=PRIOR / cases,
    )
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


def _knots(covered: CoveredColumns, rollouts: Rollouts, cases: int) -> np.ndarray:
    """[covered, knots]: at a column's values if they are few enough, else evenly spaced."""
    scores = covered.transform(rollouts.cases.sample(TYPICAL_CASES, 0).values)
    even = int(np.clip(cases ** (1 / 3) / 2.5, FEWEST_KNOTS, MOST_KNOTS))
    values = [np.unique(column[~np.isnan(column)]) for column in scores.T]
    limits = np.where(np.isnan(covered.category_ranks[:, 0]), even, MOST_KNOTS)
    spaced = np.linspace(-SCALED_RANGE, SCALED_RANGE, even)
    own = [v if 0 < len(v) <= most else spaced for v, most in zip(values, limits, strict=True)]
    count = max(2, *map(len, own))
    padded = [np.append(k, k[-1] + 1e3 * np.arange(1, count - len(k) + 1)) for k in own]
    return np.array(padded, dtype=np.float32)


@dataclass(frozen=True)
class TreeKind:
    weight: float  # in the pool, unless held-out cases speak against it
    stacked: bool  # on the generative models' predictions, which it then corrects
    settings: dict[str, Any]


_STUMPS = {"num_leaves": 2, "max_bin": 63}
_RANDOMISED = {"feature_fraction": 0.4, "extra_trees": True, "max_bin": 63}
KINDS = (
    TreeKind(weight=0.15, stacked=False, settings={"learning_rate": 0.15}),
    TreeKind(weight=0.1, stacked=False, settings={"learning_rate": 0.4, **_STUMPS}),
    TreeKind(weight=0.3, stacked=True, settings={"learning_rate": 0.15, **_RANDOMISED}),
)


def tree_kinds(schema: Schema) -> tuple[TreeKind, ...]:
    return KINDS if (objective_of(schema).classes or 1) <= MOST_CLASSES else ()


class TreeFitter:
    """`rollouts` hold `models`' out-of-fold predictions."""

    def __init__(
        self,
        covered: CoveredColumns,
        models: list[Predictor],
        rollouts: Rollouts,
        effort: float,
        seed: int,
    ) -> None:
        schema, absence = rollouts.schema, covered.absence
        assert absence is not None
        self.covered, self.models, self.schema = covered, models, schema
        self.objective = objective_of(schema)
        self.classes = self.objective.classes or 2  # as far as the work goes
        uses = (rollouts.columns_known_from <= rollouts.lengths[:, None]).sum(axis=0)[absence.slots]
        self.columns = np.sort(np.argsort(-uses, kind="stable")[: max(1, int(COLUMNS * effort))])
        categories = np.pad(category_counts(schema), (0, len(absence.columns)))
        self.categorical = categories[self.columns] > 0
        self.random = np.random.default_rng(seed)
        count = int(np.clip(effort * ROWS // len(rollouts.cases), 1, 3))
        self.rows = rollouts.snapshots(covered, self.columns, count, self.random)
        # A case gives many rows, which must not count as that many independent cases.
        self.repeats = len(self.rows.targets) / len(np.unique(rollouts.cases.ids))
        # What trees can learn is limited by the cases outside the commonest class.
        uncommon = np.bincount(rollouts.cases.labels) * count / self.repeats
        leaves = int((uncommon.sum() - uncommon.max()) / CASES_PER_LEAF)
        self.settings = {
            "num_leaves": int(np.clip(leaves, 4, 24 if self.classes == 2 else 12)),
            "min_data_in_leaf": int(3 * self.repeats),
            "lambda_l2": 2 * self.repeats,
            "feature_fraction": 0.4 if len(self.columns) > 30 else 1.0,
            "seed": seed,
        }

    def stopped_on(self, held_out: Rollouts) -> list[MaskedTrees]:
        rows = held_out.snapshots(self.covered, self.columns, 5, self.random)
        rounds = min(MAX_ROUNDS, MAX_TREES // self.classes)
        return [self._fit(kind, rounds, rows) for kind in tree_kinds(self.schema)]

    def as_long_as(self, kind: int, earlier: list[MaskedTrees]) -> MaskedTrees:
        rounds = np.mean([one.trees.booster.current_iteration() for one in earlier])
        fitted = self._fit(KINDS[kind], int(np.ceil(MORE_ROUNDS * rounds)), None)
        return replace(fitted, spread=earlier[0].spread)

    def _fit(self, kind: TreeKind, rounds: int, held_out: Snapshots | None) -> MaskedTrees:
        spread = self.objective.spread(1)

        def inputs(rows: Snapshots) -> Rows:
            below = [stacked_inputs(rows.logs, spread)] if kind.stacked else []
            return np.hstack([rows.values, *below]), rows.targets

        settings: dict[str, Any] = self.settings | kind.settings
        if settings["num_leaves"] == 2:
            settings["min_data_in_leaf"] = int(min(20 * self.repeats, len(self.rows.targets) / 20))
        checked = inputs(held_out) if held_out else None
        booster = boost(
            inputs(self.rows), self.objective.classes, self.categorical, rounds, checked, **settings
        )
        trees, below = Trees.of(booster), self.models if kind.stacked else []
        if spread and checked:
            errors = self.objective.losses(trees.logits(checked[0]), checked[1])
            spread = replace(spread, error=float(errors.mean()))
        return MaskedTrees(self.columns, below, trees, self.covered.absence, spread)


def fit_pool(
    members: list[Predictor],
    out_of_fold: list[Predictor],
    defaults: list[float],
    rollouts: Rollouts,
) -> tuple[Pool, CrossFittedPool]:
    """`rollouts` hold the predictions of `out_of_fold`: each member, fitted without those cases."""
    cases = rollouts.cases
    weights = _fit_weights(defaults, rollouts, np.ones(len(cases), dtype=bool))
    kept = np.flatnonzero(weights)
    fold_of_case, by_id = folds(cases, FOLDS), cases.ids.argsort()
    by_fold = np.stack([_fit_weights(defaults, rollouts, fold_of_case != f) for f in range(FOLDS)])
    by_case = np.vstack([by_fold[fold_of_case[by_id]], weights]).astype(np.float32)
    used = np.flatnonzero(by_case.any(axis=0))
    return (
        Pool([members[index] for index in kept], weights[kept].tolist()),
        CrossFittedPool([out_of_fold[index] for index in used], by_case[:, used], cases.ids[by_id]),
    )


def _fit_weights(defaults: list[float], rollouts: Rollouts, rows: np.ndarray) -> np.ndarray:
    """[members]; 0 for one that is not worth its time."""
    cases, steps = np.nonzero(rollouts.step_weights * rows[:, None])
    predictions = rollouts.predictions[cases, steps].astype(np.float64)  # [steps, members, classes]
    shares, task = rollouts.step_weights[cases, steps], rollouts.schema.task
    truth = replace(rollouts.cases, values=rollouts.cases.values[:, :0])[cases]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        pooled, moved = softmax(np.einsum("m,nmk->nk", weights, predictions)), weights - defaults
        loss = task.losses(pooled, truth) @ shares + PRIOR_PRECISION * moved @ moved / 2
        slope = np.einsum("nk,nmk->m", task.slopes(pooled, truth) * shares[:, None], predictions)
        return loss, slope + PRIOR_PRECISION * moved

    weights = minimize(objective, defaults, jac=True, bounds=[(0, 2)] * len(defaults)).x
    return np.where(weights >= min(SMALLEST_WEIGHT, weights.max()), np.maximum(weights, 1e-6), 0)
