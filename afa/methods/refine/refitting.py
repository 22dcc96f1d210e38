"""Boosted trees on the masks that the selectors make."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afa.core.schema import Schema
from afa.core.state import Predictor
from afa.methods.refine.columns import CoveredColumns
from afa.methods.refine.ensemble import MaskedTrees, stacked_inputs
from afa.methods.refine.rollouts import Rollouts
from afa.models.scaling import category_counts
from afa.models.tables.numbers import Spread
from afa.models.tables.objectives import objective_of
from afa.models.tables.trees import Trees, boost

ROWS = 60_000
COLUMNS = 100
MAX_ROUNDS, MAX_TREES = 200, 400
CASES_PER_LEAF = 25
# Each class needs its own trees, so with many the network and the mixture do better for the time.
MOST_CLASSES = 10
MORE_ROUNDS = 1.15  # for the last fit, which has a third more cases


@dataclass(frozen=True)
class Kind:
    weight: float  # in the pool, unless held-out cases speak against it
    stacked: bool  # on the generative models' predictions, which it then corrects
    settings: dict[str, Any]


KINDS = (
    Kind(0.15, False, {"learning_rate": 0.15}),
    Kind(0.1, False, {"num_leaves": 2, "learning_rate": 0.4, "max_bin": 63}),
    Kind(
        0.3,
        True,
        {"learning_rate": 0.15, "feature_fraction": 0.4, "extra_trees": True, "max_bin": 63},
    ),
)


def tree_kinds(schema: Schema) -> tuple[Kind, ...]:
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
        uses = (rollouts.known_from <= rollouts.lengths[:, None]).sum(axis=0)[absence.owners]
        self.columns = np.sort(np.argsort(-uses, kind="stable")[: max(1, int(COLUMNS * effort))])
        self.categorical = (
            np.pad(category_counts(schema), (0, len(absence.columns)))[self.columns] > 0
        )
        self.random = np.random.default_rng(seed)
        count = int(np.clip(effort * ROWS // len(rollouts.cases), 1, 3))
        self.rows = rollouts.snapshots(covered, self.columns, count, self.random)
        # A case gives many rows, which must not count as that many independent cases.
        self.repeats = len(self.rows[2]) / len(np.unique(rollouts.cases.ids))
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

    def _fit(self, kind: Kind, rounds: int, held_out: tuple[np.ndarray, ...] | None) -> MaskedTrees:
        spread = Spread(self.schema, 1) if self.schema.numbers else None

        def inputs(snapshots: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
            values, logs, targets = snapshots
            below = stacked_inputs(logs.reshape(len(logs), len(self.models), -1), spread)
            return np.hstack([values, below]) if kind.stacked else values, targets

        settings: dict[str, Any] = self.settings | kind.settings
        if settings["num_leaves"] == 2:
            settings["min_data_in_leaf"] = int(min(20 * self.repeats, len(self.rows[2]) / 20))
        checked = inputs(held_out) if held_out else None
        booster = boost(
            inputs(self.rows), self.objective.classes, self.categorical, rounds, checked, **settings
        )
        trees, below = Trees.of(booster), self.models if kind.stacked else []
        if spread and checked:
            errors = self.objective.losses(trees.logits(checked[0]), checked[1])
            spread = Spread(self.schema, float(errors.mean()))
        return MaskedTrees(self.columns, below, trees, self.covered.absence, spread)
