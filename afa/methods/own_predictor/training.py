"""Learning which features a user's model needs: its own list, and rankings that explain it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.method import CrossFitted, Method
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.methods.cross_fitting import ByFold, stand_in
from afa.methods.orders import FixedOrder
from afa.methods.own_predictor.fitting import OwnFitter
from afa.methods.own_predictor.predictor import OwnPredictor
from afa.methods.ranking.rankers import rank_by
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.settings import RankSettings
from afa.models.classifier import Classifier
from afa.models.training import Run

SEARCH_FOLDS = 3  # one of them judges the candidates
TRIALS_PER_STEP, FEWEST_CASES = 20_000, 100  # cases × candidates


def train_list(estimator: Any, dataset: Dataset, classifier: Classifier, run: Run) -> Method:
    """The fixed list for `estimator`, which is also its predictor."""
    fitter, held = (
        OwnFitter(estimator, dataset.schema, dataset.train, run.seed),
        classifier.held_out(dataset),
    )
    orders = [_search(fitter, rotation.train) for rotation in held]
    models = [fitter.fit(r.train, o, r.validation) for r, o in zip(held, orders, strict=True)]
    order = _search(fitter, dataset.development)
    final = replace(
        fitter.fit(dataset.development, order, dataset.validation), spread=models[0].spread
    )
    cross_fitted = stand_in([FixedOrder(o) for o in orders], ByFold.of(models, held), held)
    return Method(dataset.schema, FixedOrder(order), final, cross_fitted=cross_fitted)


def _search(fitter: OwnFitter, cases: Cases) -> list[int]:
    """Forward selection by the fall in the model's loss per price."""
    schema, judging = fitter.schema, folds(cases, SEARCH_FOLDS) == 0
    prices, task = schema.price_list, schema.task
    model = fitter.fit(cases[~judging], [], cases[judging])
    cases = cases[judging].sample(
        max(FEWEST_CASES, TRIALS_PER_STEP // len(prices.free)), fitter.seed
    )
    mask, order, totals = prices.free.copy(), list[int](), list[float]()
    while True:
        costs = prices.costs(mask)
        fits = np.flatnonzero(~mask & (costs <= to_units(schema.budget) - prices.total(mask)))
        beliefs = np.stack(
            [_given(model, cases, mask | (np.arange(len(mask)) == f)) for f in (-1, *fits)], 1
        )
        penalties = task.penalties(task.truth(cases), task.decide(beliefs[:, 0]))
        totals.append(prices.total(mask) / UNITS_PER_MONEY + penalties.mean())
        if not len(fits):
            return order[: np.argmin(totals)] if schema.minimises_cost else order
        now, *after = task.losses(beliefs, cases).mean(axis=0)
        order.append(int(fits[((now - after) / np.maximum(costs[fits], 1)).argmax()]))
        mask[order[-1]] = True


def _given(model: OwnPredictor, cases: Cases, mask: np.ndarray) -> np.ndarray:
    """`mask` is [features] or [cases, features] → probabilities [cases, classes]."""
    return model.probabilities(np.where(mask[..., model.schema.owners], cases.values, np.nan))


def rank_for(listed: Method, dataset: Dataset, settings: RankSettings, run: Run) -> Rankings:
    model = listed.on_validation().predictor
    model = model.members[0] if isinstance(model, ByFold) else model
    assert isinstance(model, OwnPredictor)
    return rank_by(
        partial(_shapley, model, np.random.default_rng(run.seed)), dataset, settings, run
    )


def _shapley(model: OwnPredictor, random: np.random.Generator, cases: Cases) -> np.ndarray:
    """[cases, features], from one random order for each case and its reverse.

    shap's explainers for any model call it once for each case, which takes a forest many minutes.
    """
    schema, rows = model.schema, np.arange(len(cases))

    def value(mask: np.ndarray) -> np.ndarray:
        beliefs = _given(model, cases, mask)
        return (
            schema.task.decide(beliefs) if schema.numbers else np.log(beliefs[rows, cases.labels])
        )

    free = schema.price_list.free
    orders = random.permuted(np.tile(np.flatnonzero(~free), (len(cases), 1)), axis=1)
    attributions = np.zeros((len(cases), len(free)))
    for order in (orders, orders[:, ::-1]):
        before = value(mask := np.tile(free, (len(cases), 1)))
        for features in order.T:
            mask[rows, features] = True
            attributions[rows, features] += ((after := value(mask)) - before) / 2
            before = after
    return attributions


def deciding_as(listed: Method, method: Method) -> Method:
    """`method`'s selector, with the predictor of `listed`."""
    ids = method.cross_fitted.ids if method.cross_fitted else np.empty(0, dtype=np.int64)
    stand_ins = CrossFitted(method.on_validation().selector, listed.on_validation().predictor, ids)
    return Method(method.schema, method.selector, listed.predictor, cross_fitted=stand_ins)
