"""Boosted trees and logistic regression on one fixed set of columns, blended."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.losses import log_loss, softmax
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.models.scaling import NormalScores, category_counts
from afa.models.tables.logistic import Logistic, Terms, fit_weights, linear_logits
from afa.models.tables.trees import Trees, boost

MAX_TRAINING_CASES = 60_000
MAX_VALIDATION_CASES = 10_000
MAX_ROUNDS = 400
MAX_TREES = 1500  # with many classes, fewer rounds at a higher rate
LEARNING_RATE = 0.1
MORE_ROUNDS = 1.15  # for the last fit, which has a third more cases
INVERSE_RIDGES = (0.03, 0.3, 3.0)
TREE_SHARES = (0.5, 0.25, 0.75, 0.0, 1.0)
FLOOR = 1e-7


@dataclass(frozen=True)
class SubsetModel(Part, kind="subset_model"):
    columns: np.ndarray
    model: Trees | Logistic
    other: Logistic | None = None
    share: float = 1.0  # of `model`, in a geometric mean with `other`

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, classes]."""
        own = self.model.probabilities(values[:, self.columns])
        if self.other is None:
            return own
        return _blend(own, self.other.probabilities(values[:, self.columns]), self.share)


class Recipe(NamedTuple):
    """What held-out cases chose."""

    rounds: float
    inverse_ridge: float
    tree_share: float

    @staticmethod
    def mean(recipes: list["Recipe"]) -> "Recipe":
        rounds, ridges, shares = np.array(recipes).T
        return Recipe(rounds.mean(), np.exp(np.log(ridges).mean()), shares.mean())


class SubsetFitter:
    def __init__(self, schema: Schema, cases: Cases, seed: int) -> None:
        self.cases, self.classes = cases.sample(MAX_TRAINING_CASES, seed), len(schema.classes)
        values, self.seed = self.cases.values, seed
        self.terms = Terms(
            NormalScores.fit(values), category_counts(schema), np.isnan(values).any(axis=0)
        )

    def tune(self, columns: np.ndarray, held_out: Cases) -> tuple[SubsetModel, Recipe]:
        held_out = held_out.sample(MAX_VALIDATION_CASES, self.seed)
        values, terms = held_out.values[:, columns], self.terms.of_columns(columns)

        def loss(probabilities: np.ndarray) -> float:
            return float(log_loss(probabilities, held_out.labels).mean())

        trees = self._trees(columns, None, (values, held_out.labels))
        rows = np.hstack(terms.blocks(self.cases.values[:, columns])), self.cases.labels
        design, by_trees = np.hstack(terms.blocks(values)), trees.probabilities(values)
        weights = {ridge: fit_weights(*rows, self.classes, ridge) for ridge in INVERSE_RIDGES}
        linear = {ridge: softmax(linear_logits(design, w)) for ridge, w in weights.items()}
        ridge = min(linear, key=lambda ridge: loss(linear[ridge]))
        share = min(TREE_SHARES, key=lambda share: loss(_blend(by_trees, linear[ridge], share)))
        recipe = Recipe(trees.booster.current_iteration(), ridge, share)
        return _model(columns, trees, Logistic(terms, weights[ridge]), share), recipe

    def refit(self, columns: np.ndarray, recipe: Recipe) -> SubsetModel:
        terms = self.terms.of_columns(columns)
        design = np.hstack(terms.blocks(self.cases.values[:, columns]))
        weights = fit_weights(design, self.cases.labels, self.classes, recipe.inverse_ridge)
        rounds = int(np.ceil(MORE_ROUNDS * recipe.rounds)) if recipe.tree_share else 1
        trees = self._trees(columns, rounds, None)
        return _model(columns, trees, Logistic(terms, weights), float(recipe.tree_share))

    def _trees(
        self,
        columns: np.ndarray,
        rounds: int | None,
        held_out: tuple[np.ndarray, np.ndarray] | None,
    ) -> Trees:
        most = MAX_ROUNDS if self.classes == 2 else min(MAX_ROUNDS, MAX_TREES // self.classes + 20)
        booster = boost(
            (self.cases.values[:, columns], self.cases.labels),
            self.classes,
            self.terms.categories[columns] > 0,
            rounds or most,
            held_out,
            num_leaves=int(np.clip(len(self.cases) // 100, 6, 15 if self.classes > 2 else 31)),
            learning_rate=LEARNING_RATE * (MAX_ROUNDS / most) ** 0.4,
            feature_fraction=0.5 if len(columns) > 30 else 1.0,
            max_bin=63 if len(self.cases) < 10 * len(columns) else 255,
            seed=self.seed,
        )
        return Trees.of(booster)


def fit_complete(
    dataset: Dataset, held: list[Dataset], seed: int
) -> tuple[SubsetModel, list[SubsetModel]]:
    """On every column: from all the rows, and without each of `held`."""
    schema, columns = dataset.schema, np.arange(dataset.schema.width)
    tuned = [SubsetFitter(schema, one.train, seed).tune(columns, one.validation) for one in held]
    recipe = Recipe.mean([recipe for _, recipe in tuned])
    final = SubsetFitter(schema, dataset.development, seed).refit(columns, recipe)
    return final, [model for model, _ in tuned]


def _model(columns: np.ndarray, trees: Trees, linear: Logistic, share: float) -> SubsetModel:
    if 0 < share < 1:
        return SubsetModel(columns, trees, linear, share)
    return SubsetModel(columns, trees if share else linear)


def _blend(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    return softmax(share * np.log(first + FLOOR) + (1 - share) * np.log(second + FLOOR))
