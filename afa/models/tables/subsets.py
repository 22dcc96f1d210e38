"""Boosted trees and a linear model on one fixed set of columns, blended."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import Predictor, State
from afa.core.tasks import softmax
from afa.models.scaling import NormalScores, Terms, category_counts
from afa.models.tables.columns import Absence, CoveredColumns
from afa.models.tables.mixture import Forest, fit_forest
from afa.models.tables.objectives import Spread, as_number, linear_logits, objective_of
from afa.models.tables.trees import MORE_ROUNDS, Rows, Trees, boost

MAX_TRAINING_CASES = 60_000
MAX_VALIDATION_CASES = 10_000
MAX_ROUNDS = 400
MAX_TREES, MAX_WORK = 1500, 20_000_000  # trees, and trees × cases: then fewer rounds, faster
LEARNING_RATE = 0.1
ENOUGH_CASES = 30_000  # from so many, a last fit with the validation cases would add little
INVERSE_RIDGES = (0.03, 0.3, 3.0)
TREE_SHARES = (0.5, 0.25, 0.75, 0.0, 1.0)
MOST_BOOSTED_CLASSES, FOREST_COLUMNS = 6, 300
FLOOR = 1e-7


@dataclass(frozen=True)
class Logistic(Part, kind="logistic"):
    terms: Terms
    weights: np.ndarray  # [terms + 1, classes]; the last row is the intercept

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(self.logits(values), axis=1)

    def logits(self, values: np.ndarray) -> np.ndarray:
        return linear_logits(self.terms.design(values), self.weights)


@dataclass(frozen=True)
class NumberModel(Part, kind="number_model"):
    """Regression trees and a ridge regression on one set of columns, blended."""

    columns: np.ndarray
    trees: Trees
    linear: Logistic
    share: float  # of the trees
    spread: Spread

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, levels]."""
        own = values[:, self.columns]
        logits = self.share * self.trees.logits(own) + (1 - self.share) * self.linear.logits(own)
        return self.spread.around(as_number(logits))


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
        other = self.other.probabilities(values[:, self.columns])
        return softmax(self.share * np.log(own + FLOOR) + (1 - self.share) * np.log(other + FLOOR))


@dataclass(frozen=True)
class ForestModel(Part, kind="forest_model"):
    """With many classes boosting fits trees for each, while one mixture serves every list."""

    columns: np.ndarray
    forest: Forest
    linear: Logistic
    share: float  # of the forest, in a geometric mean

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, all columns] → [cases, classes]."""
        logs = np.log(self.forest.given(values, self.columns) + FLOOR)
        linear = self.linear.logits(values[:, self.columns])
        return softmax(self.share * logs + (1 - self.share) * linear)


def has_many_classes(schema: Schema) -> bool:
    return (objective_of(schema).classes or 1) > MOST_BOOSTED_CLASSES


def forest_of(schema: Schema, cases: Cases, seed: int) -> Forest:
    absence = Absence.fit(schema, cases)
    covered = CoveredColumns.fit(schema, cases, np.zeros(schema.width), absence, FOREST_COLUMNS)
    return fit_forest(covered, cases, len(schema.classes), seed)


class Recipe(NamedTuple):
    """What held-out cases chose."""

    rounds: float
    inverse_ridge: float
    tree_share: float
    loss: float = 1.0  # on those cases

    @staticmethod
    def mean(recipes: list["Recipe"]) -> "Recipe":
        rounds, ridges, shares, losses = np.array(recipes).T
        return Recipe(rounds.mean(), np.exp(np.log(ridges).mean()), shares.mean(), losses.mean())


Model = SubsetModel | NumberModel | ForestModel


class SubsetFitter:
    def __init__(self, schema: Schema, cases: Cases, seed: int, boosts: bool = True) -> None:
        """Unless it `boosts`, a forest takes the place of the trees."""
        self.cases, self.objective = cases.sample(MAX_TRAINING_CASES, seed), objective_of(schema)
        self.targets = self.objective.targets(self.cases)
        values, self.seed = self.cases.values, seed
        scaling = NormalScores.fit(values, self.cases.measured)
        self.terms = Terms(scaling, category_counts(schema), np.isnan(values).any(axis=0))
        self.forest = None if boosts else forest_of(schema, self.cases, seed)

    def tune(self, columns: np.ndarray, held_out: Cases) -> tuple[Model, Recipe]:
        held_out = held_out.sample(MAX_VALIDATION_CASES, self.seed)
        values, terms = held_out.values[:, columns], self.terms.of_columns(columns)
        targets = self.objective.targets(held_out)

        def loss(logits: np.ndarray) -> float:
            return float(self.objective.losses(logits, targets).mean())

        trees = self.forest or self._trees(columns, None, (values, targets))
        if isinstance(trees, Forest):
            rounds, by_trees = 0, np.log(trees.given(held_out.values, columns) + FLOOR)
        else:
            rounds, by_trees = trees.booster.current_iteration(), trees.logits(values)
        training, design = terms.design(self.cases.values[:, columns]), terms.design(values)
        weights = {r: self.objective.linear(training, self.targets, r) for r in INVERSE_RIDGES}
        linear = {ridge: linear_logits(design, w) for ridge, w in weights.items()}
        ridge = min(linear, key=lambda ridge: loss(linear[ridge]))
        losses = {s: loss(s * by_trees + (1 - s) * linear[ridge]) for s in TREE_SHARES}
        share = min(losses, key=losses.__getitem__)
        recipe = Recipe(rounds, ridge, share, losses[share])
        return self._model(columns, trees, Logistic(terms, weights[ridge]), recipe), recipe

    def refit(self, columns: np.ndarray, recipe: Recipe) -> Model:
        terms = self.terms.of_columns(columns)
        design = terms.design(self.cases.values[:, columns])
        weights = self.objective.linear(design, self.targets, recipe.inverse_ridge)
        rounds = int(np.ceil(MORE_ROUNDS * recipe.rounds)) if recipe.tree_share else 1
        trees = self.forest or self._trees(columns, rounds, None)
        return self._model(columns, trees, Logistic(terms, weights), recipe)

    def _model(
        self, columns: np.ndarray, trees: Trees | Forest, linear: Logistic, recipe: Recipe
    ) -> Model:
        share = float(recipe.tree_share)
        if isinstance(trees, Forest):
            return ForestModel(columns, trees, linear, share)
        if spread := self.objective.spread(recipe.loss):
            return NumberModel(columns, trees, linear, share, spread)
        if 0 < share < 1:
            return SubsetModel(columns, trees, linear, share)
        return SubsetModel(columns, trees if share else linear)

    def _trees(self, columns: np.ndarray, rounds: int | None, held_out: Rows | None) -> Trees:
        classes, trees = self.objective.classes, min(MAX_TREES, MAX_WORK // len(self.cases))
        most, most_leaves = MAX_ROUNDS, 31
        if classes and classes > 2:  # each has its own tree in a round
            most = min(MAX_ROUNDS, trees // classes + 20)
            most_leaves = 15 if trees == MAX_TREES else 31
        booster = boost(
            (self.cases.values[:, columns], self.targets),
            classes,
            self.terms.categories[columns] > 0,
            rounds or most,
            held_out,
            num_leaves=int(np.clip(len(self.cases) // 100, 6, most_leaves)),
            learning_rate=LEARNING_RATE * (MAX_ROUNDS / most) ** 0.4,
            feature_fraction=0.5 if len(columns) > 30 else 1.0,
            max_bin=63 if len(self.cases) < 10 * len(columns) else 255,
            seed=self.seed,
        )
        return Trees.of(booster)


def fit_complete(dataset: Dataset, held: list[Dataset], seed: int) -> tuple[Model, list[Model]]:
    """On every column: from all the rows, and without each of `held`."""
    schema, columns = dataset.schema, np.arange(dataset.schema.width)
    tuned = [SubsetFitter(schema, one.train, seed).tune(columns, one.validation) for one in held]
    if len(dataset.train) >= ENOUGH_CASES:
        return tuned[0][0], [model for model, _ in tuned]
    recipe = Recipe.mean([recipe for _, recipe in tuned])
    final = SubsetFitter(schema, dataset.development, seed).refit(columns, recipe)
    return final, [model for model, _ in tuned]


@dataclass(frozen=True)
class ModelPerList(Part, kind="model_per_list"):
    """Predicts with the smallest list that the mask completes, but for unavailable features."""

    lists: np.ndarray  # [lists, features] bool, smallest first
    models: list[Model]
    has_missing: np.ndarray  # [features] bool: unavailable for some training case
    fallback: Predictor  # for masks that complete no list

    def predict(self, state: State) -> np.ndarray:
        mask = state.mask.astype(np.float32)
        outside = mask @ ~self.lists.T  # [cases, lists]
        lacking = (1 - mask) @ (self.lists & ~self.has_missing).T
        chosen = np.column_stack([outside + lacking == 0, np.ones(len(mask))]).argmax(axis=1)
        probabilities = self.fallback.predict(state).copy()
        for index in np.unique(chosen[state.active & (chosen < len(self.models))]):
            rows = (chosen == index) & state.active
            probabilities[rows] = self.models[index].probabilities(state.known[rows])
        return probabilities
