"""The fixed list for tables: forward selection, and a model fitted to each list."""

from itertools import product

import numpy as np
from tqdm import tqdm

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.core.state import Selector
from afa.methods.cross_fitting import ByFold, stand_in
from afa.methods.fixed_list.predictor import ModelPerList
from afa.methods.fixed_list.search import ListSearch, Trial
from afa.methods.fixed_list.settings import FixedListSettings
from afa.methods.orders import FixedOrder, ListPerBudget
from afa.models.classifier import Classifier
from afa.models.tables.subsets import Model, Recipe, SubsetFitter
from afa.models.training import Run

# Greedy paths are grown under each of these shares of a priced budget.
BUDGET_SHARES = (1.0, 0.6, 0.4, 0.2)
UNTUNED = Recipe(rounds=30, inverse_ridge=0.3, tree_share=0.5)  # if no fold kept any list


def train_fixed_list(
    dataset: Dataset, classifier: Classifier, settings: FixedListSettings, run: Run
) -> Method:
    """Search and fit without each held-out fold, and then on every row."""
    schema, held = dataset.schema, classifier.held_out(dataset)
    selectors, predictors = [], []
    recipes: list[tuple[int, Recipe]] = []  # each with its list's number of columns
    for rotation in tqdm(held, "fixed list", disable=not run.progress):
        found = _Lists(schema, rotation.train, settings, run.seed)
        tuned = [found.fitter.tune(columns, rotation.validation) for columns in found.columns]
        recipes += [(len(model.columns), recipe) for model, recipe in tuned]
        selectors.append(found.selector)
        predictors.append(found.predictor([model for model, _ in tuned], classifier))

    if len(dataset.train) < settings.max_cases:  # or a new search would see no more cases
        found = _Lists(schema, dataset.development, settings, run.seed)
    else:
        found.fitter = SubsetFitter(schema, dataset.development, run.seed)
    models = [found.fitter.refit(c, _recipe_for(len(c), recipes)) for c in found.columns]
    cross_fitted = stand_in(selectors, ByFold.of(predictors, held), held)
    return Method(
        schema, found.selector, found.predictor(models, classifier), cross_fitted=cross_fitted
    )


class _Lists:
    """The lists that a search on `cases` keeps."""

    def __init__(
        self, schema: Schema, cases: Cases, settings: FixedListSettings, seed: int
    ) -> None:
        self.schema, self.fitter = schema, SubsetFitter(schema, cases, seed)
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
        self.masks = np.array([search.mask(order) for order in orders], dtype=bool)
        self.columns = [search.columns(order) for order in orders]

    def predictor(self, models: list[Model], classifier: Classifier) -> ModelPerList:
        """Its models read a gap as absence, so without that they serve only complete lists."""
        gaps = np.asarray(~self.schema.layout.available(self.fitter.cases.values).all(axis=0))
        masks = self.masks.reshape(-1, len(self.schema.features))
        return ModelPerList(masks, models, gaps & classifier.absence, classifier.backbone)


def _recipe_for(width: int, recipes: list[tuple[int, Recipe]]) -> Recipe:
    """The mean of those that were chosen for lists of about this many columns."""
    if not recipes:
        return UNTUNED
    nearest = min(abs(other - width) for other, _ in recipes)
    return Recipe.mean([r for other, r in recipes if abs(other - width) <= nearest + width // 5])


def _worth_their_cost(schema: Schema, trials: list[Trial]) -> list[Trial]:
    """The lists that beat every cheaper one: on price plus penalty if there is any, else loss."""

    def objective(trial: Trial) -> float:
        return trial.cost / UNITS_PER_MONEY + trial.penalty if schema.minimises_cost else trial.loss

    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.cost, objective(t))):
        if not kept or objective(trial) < 0.998 * objective(kept[-1]):
            kept.append(trial)
    return kept
