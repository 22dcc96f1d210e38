"""The fixed list for tables: forward selection, and a model fitted to each list."""

import numpy as np
from tqdm import tqdm

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.core.state import Selector
from afa.methods.fixed_list.predictor import ModelPerList
from afa.methods.fixed_list.search import ListSearch, Trial
from afa.methods.fixed_list.settings import FixedListSettings
from afa.methods.orders import FixedOrder, ListPerBudget
from afa.models.classifier import Classifier
from afa.models.tables.subsets import SubsetFitter
from afa.models.training import Run

# Greedy paths are grown under each of these shares of a priced budget.
BUDGET_SHARES = (1.0, 0.6, 0.4, 0.2)


def train_fixed_list(
    dataset: Dataset, classifier: Classifier, settings: FixedListSettings, run: Run
) -> Method:
    schema = dataset.schema
    fitter = SubsetFitter(dataset, run.seed)
    cases = dataset.train.sample(settings.max_cases, run.seed)
    search = ListSearch(schema, cases, fitter.terms, settings.candidates)
    budget = to_units(schema.budget)
    selector: Selector
    if schema.priced:
        paths = [(share, per_price) for share in BUDGET_SHARES for per_price in (True, False)]
        for share, per_price in tqdm(paths, "fixed list", disable=not run.progress):
            search.grow(int(share * budget), per_price)
        if schema.price_list.total() <= budget:
            search.best_trial(tuple(np.flatnonzero(~schema.price_list.free).tolist()))
        kept = _worth_their_cost(schema, list(search.trials.values()))
        selector = ListPerBudget([list(t.order) for t in kept], [t.cost for t in kept])
    else:
        kept = search.grow(budget, per_price=False)
        if schema.minimises_cost:
            kept = kept[: len(_worth_their_cost(schema, kept)[-1].order) + 1]
        selector = FixedOrder(list(kept[-1].order))

    orders = sorted((t.order for t in kept if len(search.columns(t.order))), key=len)
    lists = np.array([search.mask(order) for order in orders], dtype=bool)
    progress = tqdm(orders, "fixed list models", disable=not run.progress, mininterval=2)
    predictor = ModelPerList(
        lists.reshape(-1, len(schema.features)),
        [fitter.fit(search.columns(order)) for order in progress],
        np.logical_not(schema.layout.available(fitter.train.values).all(axis=0)),
        classifier.backbone,
    )
    return Method(schema, selector, predictor)


def _worth_their_cost(schema: Schema, trials: list[Trial]) -> list[Trial]:
    """The lists that beat every cheaper one: on price plus penalty if there is any, else loss."""

    def objective(trial: Trial) -> float:
        return trial.cost / UNITS_PER_MONEY + trial.penalty if schema.minimises_cost else trial.loss

    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.cost, objective(t))):
        if not kept or objective(trial) < 0.998 * objective(kept[-1]):
            kept.append(trial)
    return kept
