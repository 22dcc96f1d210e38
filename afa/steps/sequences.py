"""Sequences: the opening that every case buys first, and the mask/target steps after it.

Both stages of the policy learn from such steps.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import acquire, batch_slices
from afa.core.dataset import Cases, Dataset
from afa.core.folds import draw_budgets
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Schema
from afa.core.significance import clearly_positive
from afa.core.state import STOP, Selector, State
from afa.core.trace import Trace
from afa.metrics.sweeps import Replay
from afa.models.backbone import Backbone
from afa.models.classifier import Classifier
from afa.models.training import Feeder, Run, numpy_random
from afa.selectors.forward_selection import Order, forward_selection, mask_of, singly
from afa.selectors.rankings import Rankings, priorities
from afa.steps.settings import SequenceSettings

FEATURES_FILE, STEPS_FILE = "features.json", "train.parquet"
CANDIDATE_VALUES_PER_BATCH = 2**15
# Beyond this share of the budget, a purchase for everyone has to prove itself on validation cases.
CHEAP_SHARE = 0.25


def first_stage_sequences(
    dataset: Dataset,
    classifier: Classifier,
    rankings: Rankings,
    settings: SequenceSettings,
    run: Run,
) -> "Sequences":
    run.reseed()
    backbone = classifier.backbone.trainable().to(run.device)
    opening = choose_opening(dataset, backbone, settings.opening, run.seed)
    length = min(settings.max_steps, dataset.schema.most_steps)
    return ranking_sequences(dataset, rankings, opening, length, run)


def ranking_sequences(
    dataset: Dataset, rankings: Rankings, opening: list[int], length: int, run: Run
) -> "Sequences":
    """The mask is the ranking's first t features, and the target is the next one."""
    schema, maker = dataset.schema, StepMaker(dataset.schema, rankings, opening, length)
    feeder = Feeder(schema, dataset.train, run.device)
    rows, views = torch.cartesian_prod(
        ranked(dataset.train, rankings), torch.arange(feeder.views)
    ).T
    train = maker.make(feeder, rows, views, draw_budgets(schema, len(rows), numpy_random()))
    return Sequences(opening, train, rankings.names)


def choose_opening(dataset: Dataset, backbone: Backbone, length: int, seed: int) -> list[int]:
    """Forward selection on training cases, ended where validation cases speak against it."""
    schema, price_list = dataset.schema, dataset.schema.price_list
    if schema.minimises_cost and schema.priced:
        # Forward selection would put dear features before a cheap one that says which are needed.
        return []
    limit = backbone.opening_cases
    train, held_out = dataset.train.sample(limit, seed), dataset.validation.sample(limit, seed)

    def gains(order: Order, fits: np.ndarray, prices: np.ndarray) -> dict[Order, float]:
        by_case = _gains(backbone, train, order, fits)
        rates, mean = by_case / prices[fits], by_case.mean(axis=0, dtype=float)
        best = rates.mean(axis=0).argmax()
        total = price_list.total(mask_of(schema, (*order, fits[best])))
        cheap = total <= CHEAP_SHARE * to_units(schema.budget) and not schema.priced
        needs_no_proof = (cheap or not order) and not price_list.free.any()
        if needs_no_proof or not backbone.may_shorten_opening:
            return singly(fits, mean)
        checked = _gains(backbone, held_out, order, fits) / prices[fits]
        if not clearly_positive(checked[:, best], 1, held_out.groups):
            return {}
        # A shallow tree on what is known may pick better than one feature for everyone.
        known = schema.shown(mask_of(schema, order))
        picks = _tree_picks(train.values[:, known], rates, held_out.values[:, known])
        advantage = checked[np.arange(len(held_out)), picks] - checked[:, best]
        if clearly_positive(advantage, 2, held_out.groups):
            return {}
        return singly(fits[[best]], mean[[best]])

    return list(forward_selection(schema, gains, length=length))


@torch.no_grad()
def _gains(backbone: Backbone, cases: Cases, order: Order, candidates: np.ndarray) -> np.ndarray:
    """The fall in log loss if each of `candidates` followed `order`: [cases, candidates]."""
    device, found = backbone.device, []
    size = int(np.clip(CANDIDATE_VALUES_PER_BATCH // len(backbone.schema.features), 1, 256))
    for batch in (cases[start : start + size] for start in range(0, len(cases), size)):
        values = torch.tensor(batch.values, device=device).float()
        bought = torch.tensor(order, dtype=torch.long, device=device).expand(len(batch), -1)
        logits = backbone.try_each(values, bought, torch.tensor(candidates, device=device))
        labels = torch.tensor(batch.labels, device=device)[:, None].expand(logits.shape[:2])
        losses = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
        found.append((losses[:, :1] - losses[:, 1:]).cpu().numpy())
    return np.concatenate(found)


def _tree_picks(known: np.ndarray, rates: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each of the `new` cases, the best column of `rates` [cases, candidates]."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=0.05, random_state=0)
    tree.fit(known, rates / (rates.std() + 1e-30))
    return np.asarray(tree.predict(new).reshape(len(new), -1).argmax(axis=1))


@dataclass(frozen=True)
class Steps:
    """One sequence per row. At step t the mask is `bought[:t]` and the target is `targets[t]`."""

    ids: np.ndarray  # [sequences]: the case
    views: np.ndarray  # [sequences]: the image's view; 0 for tables
    bought: np.ndarray  # [sequences, steps], padded with STOP
    targets: np.ndarray  # likewise; or [sequences, steps, choices], the best first
    remaining: np.ndarray  # [sequences, steps]: the budget left, in units

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Sequences:
    """Its files hold the features' names, and money."""

    opening: list[int]
    train: Steps
    names: Sequence[str]  # of all features

    @property
    def length(self) -> int:
        return self.train.bought.shape[1]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        listed = {"opening": [self.names[f] for f in self.opening], "features": list(self.names)}
        (folder / FEATURES_FILE).write_text(json.dumps(listed))
        steps, names, taken = self.train, pa.array(self.names), self.train.bought != STOP
        cells = {
            "bought": names.take(steps.bought[taken]),
            "targets": names.take(steps.targets[taken]),
            "remaining": steps.remaining[taken] / UNITS_PER_MONEY,
        }
        offsets = np.concatenate([[0], taken.sum(axis=1).cumsum()])
        table = {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in cells.items()}
        pq.write_table(
            pa.table({"case": steps.ids, "view": steps.views} | table), folder / STEPS_FILE
        )

    @staticmethod
    def load(folder: Path) -> "Sequences":
        listed = json.loads((folder / FEATURES_FILE).read_bytes())
        names, table = listed["features"], pq.read_table(folder / STEPS_FILE)
        lengths = pc.list_value_length(table["bought"]).to_numpy()
        taken = np.arange(max(1, lengths.max())) < lengths[:, None]
        bought, targets, remaining = np.full((3, *taken.shape), STOP)
        for matrix, column in ((bought, "bought"), (targets, "targets")):
            matrix[taken] = pc.index_in(pc.list_flatten(table[column]), pa.array(names))
        remaining[taken] = np.rint(pc.list_flatten(table["remaining"]).to_numpy() * UNITS_PER_MONEY)
        ids, views = (table[column].to_numpy().copy() for column in ("case", "view"))
        steps = Steps(ids, views, bought, targets, remaining)
        return Sequences([*map(names.index, listed["opening"])], steps, names)


@dataclass
class _TargetRecorder:
    """Lets `selector` choose, or else follows the ranking, and notes each step's target."""

    wanted: np.ndarray  # [cases, features]: the ranking as scores; -inf if unavailable
    selector: Selector | None
    targets: list[np.ndarray] = field(default_factory=list)
    remaining: list[np.ndarray] = field(default_factory=list)

    def score(self, state: State) -> np.ndarray:
        self.targets.append(np.where(state.affordable, self.wanted, -np.inf).argmax(axis=1))
        self.remaining.append(state.budget - state.spent)
        return self.wanted if self.selector is None else self.selector.score(state)


@dataclass(frozen=True)
class StepMaker:
    """Runs cases through the acquisition loop, and pairs each mask with its target."""

    schema: Schema
    rankings: Rankings
    opening: list[int]
    length: int

    def make(
        self,
        feeder: Feeder,
        rows: Tensor,  # [sequences]: positions among the feeder's cases
        views: Tensor,  # [sequences]
        budgets: np.ndarray,  # [sequences], in money
        selector: Selector | None = None,
    ) -> Steps:
        ids = feeder.cases.ids[rows.numpy()]
        bought, targets, remaining = np.full((3, len(rows), self.length), STOP)
        for batch in batch_slices(self.schema, len(rows)):
            values = feeder.as_stored(rows[batch], views[batch]).cpu().numpy()
            wanted = self._wanted(ids[batch], views[batch].numpy(), values)
            recorder, cases = _TargetRecorder(wanted, selector), Cases.unlabelled(values)
            order = acquire(
                self.schema, recorder, None, cases, budgets[batch], max_steps=self.length
            ).order
            for step in range(order.shape[1]):
                bought[batch, step] = order[:, step]
                targets[batch, step] = recorder.targets[step]
                remaining[batch, step] = recorder.remaining[step]
        targets[bought == STOP] = STOP
        longest = max(1, (bought != STOP).sum(axis=1).max())
        return Steps(ids, views.numpy(), *(a[:, :longest] for a in (bought, targets, remaining)))

    def make_plain(self, feeder: Feeder, selector: Selector | None = None) -> Steps:
        """Every case once, unmoved and at the full budget."""
        rows = torch.arange(len(feeder))
        budgets = np.full(len(rows), float(self.schema.budget))
        return self.make(feeder, rows, torch.zeros_like(rows), budgets, selector)

    def hits(self, cases: Cases, selector: Selector) -> tuple[np.ndarray, np.ndarray]:
        """By step: the purchases after the opening that were their target, and all of them."""
        steps = self.make_plain(Feeder(self.schema, cases, torch.device("cpu")), selector)
        counted = (steps.bought != STOP) & ~np.isin(steps.targets, self.opening)
        return (counted & (steps.bought == steps.targets)).sum(axis=0), counted.sum(axis=0)

    def _wanted(self, ids: np.ndarray, views: np.ndarray, values: np.ndarray) -> np.ndarray:
        layout = self.schema.layout
        # The ranking moves with a view's patches; the opening stays where it is.
        places = np.take_along_axis(self.rankings.places(ids), layout.feature_sources()[views], 1)
        return np.where(layout.available(values), priorities(places, self.opening), -np.inf)


def ranked(cases: Cases, rankings: Rankings) -> Tensor:
    """The positions of the cases that have a ranking."""
    return torch.tensor(np.flatnonzero(np.isin(cases.ids, rankings.ids)))


def hit_rate(
    schema: Schema, rankings: Rankings, opening: list[int], cases: Cases, trace: Trace
) -> float:
    """The share of purchases after the opening that were the highest-ranked feature left."""
    maker = StepMaker(schema, rankings, opening, trace.order.shape[1])
    batches = batch_slices(schema, len(cases))
    found = [maker.hits(cases[batch], Replay(trace.order[batch])) for batch in batches]
    hits, purchases = np.hstack(found).sum(axis=1)
    return float(hits / max(purchases, 1))
