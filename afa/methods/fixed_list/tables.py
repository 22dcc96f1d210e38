"""The baseline that buys the same features for everyone, with a model fitted to each list."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from afa.core.acquisition import Policy, Predictor, State
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.methods.fixed_list.search import ListSearch, Trial
from afa.methods.orders import ListPerBudget, OrderPolicy
from afa.methods.ranking.rankings import availability
from afa.models.classifier import Classifier
from afa.models.tables.subsets import SubsetFitter, SubsetModel
from afa.models.training import Run
from afa.settings import FixedListSettings

# Greedy paths are grown under each of these shares of a priced budget.
BUDGET_SHARES = (1.0, 0.6, 0.4, 0.2)


@dataclass(frozen=True)
class ModelPerList(Part, kind="model_per_list"):
    """Predicts with the smallest list that the mask completes, but for unavailable features."""

    lists: Tensor  # [lists, features] bool, smallest first
    models: list[SubsetModel]
    gappy: Tensor  # [features] bool: unavailable for some training case
    fallback: Predictor  # for masks that complete no list

    def predict(self, state: State) -> Tensor:
        mask = state.mask.float()
        outside = mask @ (~self.lists).float().T  # [cases, lists]
        lacking = (1 - mask) @ (self.lists & ~self.gappy).float().T
        completes = torch.cat([outside + lacking == 0, torch.ones_like(state.mask[:, :1])], dim=1)
        chosen = completes.byte().argmax(dim=1)
        probabilities = self.fallback.predict(state).clone()
        for index in chosen[state.active & (chosen < len(self.models))].unique().tolist():
            rows = (chosen == index) & state.active
            fitted = self.models[index].probabilities(state.known[rows].numpy())
            probabilities[rows] = torch.tensor(fitted).float()
        return probabilities


def train_fixed_list(
    dataset: Dataset, classifier: Classifier, settings: FixedListSettings, run: Run
) -> Method:
    schema = dataset.schema
    torch.manual_seed(run.seed)
    if schema.image:
        from afa.methods.fixed_list.images import train_image_fixed_list

        return train_image_fixed_list(dataset, classifier, settings, run)
    fitter = SubsetFitter(dataset, run.seed)
    cases = dataset.train.sample(settings.max_cases, run.seed)
    search = ListSearch(schema, cases, fitter.terms, settings.candidates)
    budget = to_units(schema.budget)
    policy: Policy
    if schema.priced:
        paths = [(share, per_price) for share in BUDGET_SHARES for per_price in (True, False)]
        for share, per_price in tqdm(paths, "fixed list", disable=not run.progress):
            search.grow(int(share * budget), per_price)
        if schema.price_list.total() <= budget:
            search.best_trial(tuple(np.flatnonzero(~schema.price_list.free).tolist()))
        kept = _worth_their_cost(schema, list(search.trials.values()))
        policy = ListPerBudget([list(t.order) for t in kept], [t.cost for t in kept])
    else:
        kept = search.grow(budget, per_price=False)
        if schema.penalties:
            kept = kept[: len(_worth_their_cost(schema, kept)[-1].order) + 1]
        policy = OrderPolicy(list(kept[-1].order))

    orders = sorted((t.order for t in kept if len(search.columns(t.order))), key=len)
    lists = np.array([search.mask(order) for order in orders], dtype=bool)
    progress = tqdm(orders, "fixed list models", disable=not run.progress, mininterval=2)
    predictor = ModelPerList(
        torch.tensor(lists.reshape(-1, len(schema.features))),
        [fitter.fit(search.columns(order)) for order in progress],
        torch.tensor(~availability(schema, fitter.train.values).all(axis=0)),
        classifier.backbone,
    )
    return Method(schema, policy, predictor)


def _worth_their_cost(schema: Schema, trials: list[Trial]) -> list[Trial]:
    """The lists that beat every cheaper one: on price plus penalty if there is any, else loss."""

    def objective(trial: Trial) -> float:
        return trial.cost / UNITS_PER_MONEY + trial.penalty if schema.penalties else trial.loss

    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.cost, objective(t))):
        if not kept or objective(trial) < 0.998 * objective(kept[-1]):
            kept.append(trial)
    return kept
