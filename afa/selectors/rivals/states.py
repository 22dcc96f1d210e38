"""What the networks learn from: cases as they stand part of the way through their purchases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.trace import Trace
from afa.models.backbone import prefix_masks
from afa.models.scaling import Terms, category_counts
from afa.models.tables.trees import boost
from afa.models.training import numpy_random

# Terms, masks and prices in units, of some cases → their scores [cases, features].
Scorer = Callable[[Tensor, Tensor, np.ndarray], np.ndarray]

USES_PER_STATE = 1.5
SHARE_BEYOND_BUDGET = 0.25
CHECKED_MASKS = 4000

SHORTEST = 64
CASES_PER_FEATURE = 32
FEATURES_PER_STEP = 2
MAX_CASES = 10_000
TREES = 240  # over all classes


@dataclass(frozen=True)
class States:
    rows: Tensor  # [states]: each one's case
    terms: Tensor  # [states, terms], bought or not
    labels: Tensor  # [states]
    mask: Tensor  # [states, features]
    on_offer: Tensor  # [states, features]: not bought, to be had, and within the budget
    costs: Tensor  # [states, features], as shares of the budget

    def masks_after(self, features: Tensor) -> Tensor:
        """After buying each of `features` [states, count] alone: [states, count, features]."""
        masks = self.mask[:, None].repeat(1, features.shape[1], 1)
        return masks.scatter_(2, features[..., None], True)

    def candidates(self, scores: Tensor, best: int, count: int) -> Tensor:
        """The `best` by `scores`, then random ones, as far as any is on offer: [states, count]."""
        count = min(count, scores.shape[1])
        leaders = scores.masked_fill(~self.on_offer, -torch.inf).topk(min(best, count)).indices
        priority = (1 + torch.rand(scores.shape)).scatter_(1, leaders, 3.0) * self.on_offer
        return priority.topk(count).indices

    def mean_on_offer(self, errors: Tensor, tried: Tensor) -> Tensor:
        """Of `errors` for the features `tried`, both [states, count]."""
        counted = self.on_offer.gather(1, tried)
        return (errors * counted).sum() / counted.sum().clamp(min=1)


class EncodedCases:
    def __init__(self, schema: Schema, encoding: Terms, cases: Cases) -> None:
        self.schema, self.cases = schema, replace(cases, ids=np.arange(len(cases)))
        self.terms = torch.tensor(encoding.design(cases.values))
        self.labels = torch.tensor(cases.labels)
        self.available = torch.tensor(schema.layout.available(cases.values))
        self.budget = max(to_units(schema.budget), 1)
        self._free = torch.tensor(schema.price_list.free)

    def __len__(self) -> int:
        return len(self.labels)

    def states(self, rows: Tensor, mask: Tensor) -> States:
        prices, bought = self.schema.price_list, mask.numpy()
        costs, left = prices.costs(bought), self.budget - prices.totals(bought)
        fits = ~self.schema.settled(bought) & (costs <= left[:, None])
        on_offer = torch.from_numpy(fits) & self.available[rows]
        shares = torch.from_numpy(costs.astype(np.float32)) / self.budget
        return States(rows, self.terms[rows], self.labels[rows], mask, on_offer, shares)

    def random_masks(self, rows: Tensor) -> Tensor:
        """[rows, features], of any size, but mostly of those that the budget allows."""
        count, features = len(rows), len(self._free)
        beyond = torch.rand(count, 1) < SHARE_BEYOND_BUDGET
        chance = torch.rand(count, 1) * torch.where(beyond, 1, self.schema.most_steps / features)
        return (torch.rand(count, features) < chance) & self.available[rows] | self._free

    def checked_masks(self) -> tuple[Tensor, Tensor]:
        """Rows and random masks to compare checkpoints on: the same at every call."""
        rows = torch.arange(len(self)).repeat(1 + CHECKED_MASKS // len(self))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return rows, self.random_masks(rows)

    def run(self, scorer: Scorer, rows: Tensor) -> Trace:
        return acquire(self.schema, _Selector(scorer, self.terms), None, self.cases[rows.numpy()])

    def masks_at(self, order: np.ndarray, steps: np.ndarray) -> Tensor:
        """After `steps` [cases] of `order` [cases, length]: [cases, features]."""
        bought, made = torch.tensor(order, dtype=torch.long), torch.tensor(steps)[:, None]
        return prefix_masks(bought, made, len(self._free))[:, 0] | self._free

    def visited(self, scorer: Scorer, count: int) -> tuple[Tensor, Tensor]:
        """The rows and masks of `count` random states on `scorer`'s way through the budget."""
        cases = int(count / USES_PER_STATE / (self.schema.most_steps + 1)) + 1
        random = numpy_random()
        rows = torch.from_numpy(random.choice(len(self), cases, replace=cases > len(self)))
        trace = self.run(scorer, rows)
        which, steps = np.nonzero(np.arange(trace.order.shape[1] + 1) <= trace.lengths[:, None])
        picks = np.resize(random.permutation(len(which)), count)
        return rows[which[picks]], self.masks_at(trace.order[which[picks]], steps[picks])


@dataclass(frozen=True)
class _Selector:
    """Spares the loop encoding the cases at every step. The mask hides what is not bought."""

    scorer: Scorer
    terms: Tensor

    def score(self, state: State) -> np.ndarray:
        with torch.no_grad():
            return self.scorer(self.terms[state.ids], torch.tensor(state.mask), state.costs)


@dataclass(frozen=True)
class Shortlist:
    whole: Schema
    features: np.ndarray  # [kept features], rising

    @staticmethod
    def of(dataset: Dataset, seed: int) -> "Shortlist":
        """The free features, those that trees gain most by per price, and all that they require."""
        schema, prices = dataset.schema, dataset.schema.price_list
        by_data = len(dataset.train) // CASES_PER_FEATURE
        length = prices.free.sum() + max(SHORTEST, by_data, FEATURES_PER_STEP * schema.most_steps)
        if length >= len(schema.features):
            return Shortlist(schema, np.arange(len(schema.features)))
        gains = schema.by_feature(_gains(schema, dataset.train.sample(MAX_CASES, seed)))
        worth = np.where(prices.free, np.inf, gains / np.maximum(prices.prices + prices.fees, 1))
        worth[prices.prices + prices.fees > to_units(schema.budget)] = -1
        kept = np.argsort(-worth, kind="stable")[:length].tolist()
        kept += np.flatnonzero(schema.is_always).tolist()
        if schema.overlaps:
            kept += np.flatnonzero(schema.overlaps.shared).tolist()
        if schema.prerequisites:
            kept += schema.prerequisites.with_required(kept)
        return Shortlist(schema, np.unique(kept))

    @cached_property
    def columns(self) -> np.ndarray:  # [kept columns], rising
        return np.flatnonzero(np.isin(self.whole.owners, self.features))

    @cached_property
    def schema(self) -> Schema:
        features = tuple(self.whole.features[index] for index in self.features)
        columns = tuple(self.whole.columns[index] for index in self.columns)
        names = {feature.name for feature in features}
        required = tuple(one for one in self.whole.requirements if one.feature in names)
        conditions = tuple(one for one in self.whole.conditions if one.feature in names)
        narrowed = replace(self.whole, features=features, columns=columns, minutes=())
        return replace(narrowed, requirements=required, conditions=conditions)

    def narrowed(self, cases: Cases) -> Cases:
        return replace(cases, values=cases.values[:, self.columns])


def _gains(schema: Schema, cases: Cases) -> np.ndarray:  # [columns]
    classes = len(schema.classes)
    booster = boost(
        (cases.values, cases.labels),
        classes,
        category_counts(schema) > 0,
        rounds=max(10, TREES // max(classes, 4)),
        num_leaves=8,
        max_bin=31,
        feature_fraction=0.3,
    )
    return np.asarray(booster.feature_importance("gain"))
