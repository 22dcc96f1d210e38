"""The fixed list for tables: the same features for everyone, and a model fitted to each list.

Lists are found by forward selection on cross-validated log loss or squared error. A search sees one
set of cases, so that those held out from it can compare the list with other methods.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import chain, product
from typing import Any

import numpy as np
from tqdm import tqdm

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.core.state import Selector
from afa.models.classifier import Classifier
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted
from afa.models.scaling import Terms
from afa.models.tables.gates import GateSearch
from afa.models.tables.objectives import linear_logits, objective_of
from afa.models.tables.own_predictor import OwnPredictor
from afa.models.tables.subsets import (
    ENOUGH_CASES,
    FLOOR,
    Model,
    ModelPerList,
    Recipe,
    SubsetFitter,
    forest_of,
    has_many_classes,
)
from afa.models.tables.trees import boost, tree_logits
from afa.models.training import Run
from afa.selectors.forward_selection import Order, forward_selection, mask_of, singly
from afa.selectors.lists import FixedOrder, ListPerBudget
from afa.selectors.settings import FixedListSettings

FOLDS = 3
QUICK_TREES: dict[str, Any] = {
    "rounds": 18,
    "learning_rate": 0.4,
    "num_leaves": 10,
    "max_bin": 127,
}
# With prices, a list ends after this many purchases in a row that do not help.
PATIENCE = 2
LEADING = 4  # after these, half as many candidates are refitted, and then a third
INVERSE_RIDGE = 0.3
FEW_PER_CLASS = 200  # with fewer cases, a forest judges the lists as well as boosting, and sooner
SCREENED_CASES = 500
PAIRS, SEARCHED_COLUMNS = 3, 2000

# Greedy paths are grown under each of these shares of a priced budget.
BUDGET_SHARES = (1.0, 0.6, 0.4, 0.2)
UNTUNED = Recipe(rounds=30, inverse_ridge=0.3, tree_share=0.5)  # if no fold kept any list

TRIALS_PER_STEP, FEWEST_CASES = 20_000, 100  # for a user's estimator: cases × candidates


@dataclass(frozen=True)
class Trial:
    order: Order
    cost: int  # in units
    loss: float
    penalty: float
    by_trees: bool


class ListSearch:
    def __init__(self, schema: Schema, cases: Cases, terms: Terms, candidates: int) -> None:
        self.schema, self.cases, self.candidates = schema, cases, candidates
        self.objective, self.categorical = objective_of(schema), terms.categories > 0
        self.targets = self.objective.targets(cases)
        self._term_columns, self._everything = terms.columns, terms.design(cases.values)
        self.folds = folds(cases, FOLDS)
        self.trials: dict[tuple[frozenset[int], bool], Trial] = {}
        self.pairs = self._hidden_pairs(terms)
        self._logits = lru_cache(4 * candidates + 2 * PAIRS)(self._held_out_logits)
        self._forests = {
            fold: forest_of(schema, cases[self.folds != fold], seed=0)
            for fold in np.unique(self.folds)
            if has_many_classes(schema) and len(cases) < FEW_PER_CLASS * len(schema.classes)
        }
        self._screens = cache(self._screen)

    def columns(self, order: Order) -> np.ndarray:
        return np.flatnonzero(self.schema.shown(mask_of(self.schema, order)))

    def grow(self, budget: int, per_price: bool) -> list[Trial]:
        """One greedy path, from the empty list on."""
        gains = partial(self._gains, budget)
        return self._path(forward_selection(self.schema, gains, budget=budget, per_price=per_price))

    def _path(self, order: Order) -> list[Trial]:
        return [self.best_trial(order[:length]) for length in range(len(order) + 1)]

    def _gains(
        self, budget: int, order: Order, fits: np.ndarray, prices: np.ndarray
    ) -> dict[Order, float]:
        *earlier, current = self._path(order)
        stalled = len(order) >= PATIENCE and current.loss > 0.995 * earlier[-PATIENCE].loss
        if stalled and self.schema.priced:
            return {}
        by_trees = current.by_trees or not order
        gains: dict[Order, float] = {
            (feature,): current.loss - self.trial((*order, feature), by_trees).loss
            for feature in self._shortlist(current, fits, weights=1 / prices)
        }
        best = max(gains, key=lambda added: gains[added] / prices[added[0]])
        for pair in (pair for pair in self.pairs if np.isin(pair, fits).all()):
            both = self.trial(order + pair, by_trees=True)
            if both.cost <= budget and both.loss < current.loss:
                gains[pair] = current.loss - both.loss
                # Trees judge the pair, so they must not be all that it has over a single feature.
                gains[best] = current.loss - self.best_trial(order + best).loss
        return gains

    def best_trial(self, order: Order) -> Trial:
        trials = self.trial(order, by_trees=False), self.trial(order, by_trees=True)
        return min(trials, key=lambda trial: trial.loss)

    def trial(self, order: Order, by_trees: bool) -> Trial:
        key = frozenset(order), by_trees
        if key not in self.trials:
            logits = self._logits(*key)
            self.trials[key] = Trial(
                order,
                self.schema.price_list.total(mask_of(self.schema, order)),
                float(self.objective.losses(logits, self.targets).mean()),
                float(self.objective.penalties(logits, self.targets).mean()),
                by_trees,
            )
        return replace(self.trials[key], order=order)

    def _hidden_pairs(self, terms: Terms) -> list[Order]:
        """Features that only work together, which one at a time would never be picked."""
        searched = self.cases.values[:, :SEARCHED_COLUMNS]
        scores = terms.scaling.of_columns(np.arange(searched.shape[1])).transform(searched)
        owners, free = self.schema.owners, self.schema.price_list.free
        pairs = (
            tuple(owners[[*pair]].tolist())
            for pair in GateSearch(scores, self.cases.labels).hidden_pairs(PAIRS)
        )
        return [pair for pair in pairs if pair[0] != pair[1] and not free[[*pair]].any()]

    def _held_out_logits(self, features: frozenset[int], by_trees: bool) -> np.ndarray:
        columns, objective = self.columns(tuple(features)), self.objective
        logits = np.tile(objective.prior(self.targets), (len(self.targets), 1))
        if not len(columns):
            return logits
        inputs = self.cases.values[:, columns] if by_trees else self._design(columns)
        for fold in np.unique(self.folds):
            held = self.folds == fold
            seen, targets = inputs[~held], self.targets[~held]
            if by_trees and self._forests:
                given = self._forests[fold].given(self.cases.values[held], columns)
                logits[held] = np.log(given + FLOOR)
            elif by_trees:
                booster = boost(
                    (seen, targets), objective.classes, self.categorical[columns], **QUICK_TREES
                )
                logits[held] = tree_logits(booster, inputs[held])
            else:
                weights = objective.linear(seen, targets, INVERSE_RIDGE)
                logits[held] = linear_logits(inputs[held], weights)
        return logits

    def _design(self, columns: np.ndarray) -> np.ndarray:
        return self._everything.compress(np.isin(self._term_columns, columns), axis=1)

    def _shortlist(self, current: Trial, fits: np.ndarray, weights: np.ndarray) -> list[int]:
        """The features worth a refit: the best of each screen in turn."""
        count = -(-self.candidates // min(3, 1 + len(current.order) // LEADING))
        if len(fits) <= count:
            return fits.tolist()
        screens = self._screens(frozenset(current.order), current.by_trees) * weights
        ranked = fits[np.argsort(-screens[:, fits], axis=1, kind="stable")]
        return list(dict.fromkeys(chain(*ranked.T.tolist())))[:count]

    def _screen(self, features: frozenset[int], by_trees: bool) -> np.ndarray:
        """Cheap guesses at each feature's gain, from a list's errors: [screens, features]."""
        targets, by_feature = self.targets, self.schema.by_feature
        logits, columns = self._logits(features, by_trees), self.columns(tuple(features))
        residuals = self.objective.residuals(logits, targets)

        # The linear screen looks at the part of a column that the list does not already explain.
        held = np.column_stack([self._design(columns), np.ones(len(targets), np.float32)])
        inverse = np.linalg.pinv(held.T @ held, 1e-5, hermitian=True)
        novel = self._everything - held @ (inverse @ (held.T @ self._everything))
        explained = ((novel.T @ residuals.astype(np.float32)) ** 2).sum(axis=1)
        fit = explained / ((novel**2).sum(axis=0) + 1)
        screens = [by_feature(np.bincount(self._term_columns, fit))]
        if self._forests:
            fold, forest = next(iter(self._forests.items()))
            some = self.cases[self.folds == fold].sample(SCREENED_CASES, 0)
            gains = forest.mean_gains(some.values, columns)
            by_column = np.bincount(forest.covered.slots, gains, self.schema.width)
            screens.insert(0, by_feature(by_column))
        elif by_trees or len(features) < 2:
            # Trees on the errors also find thresholds and interactions.
            booster = boost(
                (self.cases.values, targets),
                self.objective.classes,
                self.categorical,
                rounds=5,
                start=logits,
                learning_rate=0.3,
                num_leaves=8,
                max_bin=31,
                feature_fraction=0.7,
            )
            screens.append(by_feature(booster.feature_importance("gain")))
        return np.stack(screens)


def train_fixed_list(
    dataset: Dataset, classifier: Classifier, settings: FixedListSettings, run: Run
) -> Candidate:
    """Search and fit without each held-out fold, and then on every row."""
    schema, held = dataset.schema, classifier.held_out(dataset)
    if isinstance(classifier.explained, OwnPredictor):
        return _for_estimator(classifier.explained, dataset, held, run.seed)
    selectors: list[Selector] = []
    predictors, boosts = [], True
    recipes: list[tuple[int, Recipe]] = []  # each with its list's number of columns
    for rotation in tqdm(held, "fixed list", disable=not run.progress):
        found = _Lists(schema, rotation.train, settings, run.seed, boosts)
        if has_many_classes(schema) and not selectors:
            boosts = found.keeps_boosting(rotation.validation)
        tuned = [found.fitter.tune(columns, rotation.validation) for columns in found.columns]
        recipes += [(len(model.columns), recipe) for model, recipe in tuned]
        selectors.append(found.selector)
        predictors.append(found.predictor([model for model, _ in tuned], classifier))

    cross_fitted = CrossFitted.of(selectors, ByFold.of(predictors, held), held)
    if len(dataset.train) >= max(ENOUGH_CASES, settings.max_cases):
        return Candidate(schema, selectors[0], predictors[0], cross_fitted=cross_fitted)
    if len(dataset.train) < settings.max_cases:  # or a new search would see no more cases
        found = _Lists(schema, dataset.development, settings, run.seed, boosts)
    else:
        found.fitter = SubsetFitter(schema, dataset.development, run.seed, boosts)
    models = [found.fitter.refit(c, _recipe_for(len(c), recipes)) for c in found.columns]
    return Candidate(
        schema, found.selector, found.predictor(models, classifier), cross_fitted=cross_fitted
    )


class _Lists:
    """The lists that a search on `cases` keeps."""

    def __init__(
        self, schema: Schema, cases: Cases, settings: FixedListSettings, seed: int, boosts: bool
    ) -> None:
        self.schema, self.fitter = schema, SubsetFitter(schema, cases, seed, boosts)
        sample = cases.sample(settings.max_cases, seed)
        search = ListSearch(schema, sample, self.fitter.terms, settings.candidates)
        budget = to_units(schema.budget)
        self.selector: Selector
        if schema.priced:
            for share, per_price in product(BUDGET_SHARES, (True, False)):
                search.grow(int(share * budget), per_price)
            if schema.price_list.total() <= budget:
                search.best_trial(tuple(np.flatnonzero(~schema.price_list.free).tolist()))
            kept = _worth_their_cost(schema, list(search.trials.values()))
            self.selector = ListPerBudget([list(t.order) for t in kept], [t.cost for t in kept])
        else:
            kept = search.grow(budget, per_price=False)
            if schema.minimises_cost:
                kept = kept[: len(_worth_their_cost(schema, kept)[-1].order) + 1]
            self.selector = FixedOrder(list(kept[-1].order))
        orders = sorted((t.order for t in kept if len(search.columns(t.order))), key=len)
        masks = [schema.settled(mask_of(schema, order)) for order in orders]
        self.masks = np.array(masks, dtype=bool).reshape(-1, len(schema.features))
        self.columns = [search.columns(order) for order in orders]

    def keeps_boosting(self, held_out: Cases) -> bool:
        """Only if it beats the forest on the list of middle length; else that takes its place."""
        other = SubsetFitter(self.schema, self.fitter.cases, self.fitter.seed, boosts=False)
        if self.columns:
            columns = self.columns[len(self.columns) // 2]
            if self.fitter.tune(columns, held_out)[1].loss < other.tune(columns, held_out)[1].loss:
                return True
        self.fitter = other
        return False

    def predictor(self, models: list[Model], classifier: Classifier) -> ModelPerList:
        """Its models read a gap as absence, so without that they serve only complete lists."""
        gaps = np.asarray(~self.schema.layout.available(self.fitter.cases.values).all(axis=0))
        return ModelPerList(self.masks, models, gaps & classifier.absence, classifier.backbone)


def _recipe_for(columns: int, recipes: list[tuple[int, Recipe]]) -> Recipe:
    """The mean of those that were chosen for lists of about this many columns."""
    if not recipes:
        return UNTUNED
    reach = min(abs(other - columns) for other, _ in recipes) + columns // 5
    return Recipe.mean([recipe for other, recipe in recipes if abs(other - columns) <= reach])


def _worth_their_cost(schema: Schema, trials: list[Trial]) -> list[Trial]:
    """The lists that beat every cheaper one: on price plus penalty if there is any, else loss."""

    def objective(trial: Trial) -> float:
        return trial.cost / UNITS_PER_MONEY + trial.penalty if schema.minimises_cost else trial.loss

    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.cost, objective(t))):
        if not kept or objective(trial) < 0.998 * objective(kept[-1]):
            kept.append(trial)
    return kept


def _for_estimator(
    own: OwnPredictor, dataset: Dataset, held: list[Dataset], seed: int
) -> Candidate:
    """The list that a user's estimator needs, and that estimator fitted to the list's masks."""

    def fit(cases: Cases, held_out: Cases) -> tuple[FixedOrder, OwnPredictor]:
        order = _order_for(own, cases, seed)
        model = own.refitted(cases, held_out=held_out, seed=seed, order=order)
        return FixedOrder(list(order)), model

    selectors, models = zip(*(fit(one.train, one.validation) for one in held), strict=True)
    selector, final = fit(dataset.development, dataset.validation)
    cross_fitted = CrossFitted.of(selectors, ByFold.of(models, held), held)
    final = replace(final, spread=models[0].spread)
    return Candidate(dataset.schema, selector, final, cross_fitted=cross_fitted)


def _order_for(own: OwnPredictor, cases: Cases, seed: int) -> Order:
    """One fit on random masks serves every candidate, and one fold judges them."""
    schema, task, judging = own.schema, own.schema.task, folds(cases, FOLDS) == 0
    model = own.refitted(cases[~judging], held_out=cases[judging], seed=seed)
    cases = cases[judging].sample(max(FEWEST_CASES, TRIALS_PER_STEP // len(schema.features)), seed)

    def loss(order: Order) -> float:
        return float(task.losses(model.given(cases, mask_of(schema, order)), cases).mean())

    def gains(order: Order, fits: np.ndarray, _: np.ndarray) -> dict[Order, float]:
        return singly(fits, loss(order) - np.array([loss((*order, f)) for f in fits]))

    def price_plus_penalty(order: Order) -> float:
        mask = mask_of(schema, order)
        penalties = task.penalties(task.truth(cases), task.decide(model.given(cases, mask)))
        return float(schema.price_list.total(mask) / UNITS_PER_MONEY + penalties.mean())

    order = forward_selection(schema, gains)
    if not schema.minimises_cost:
        return order
    return min((order[:length] for length in range(len(order) + 1)), key=price_plus_penalty)
