"""Sequences: the opening that every case buys first, and the mask/target steps after it.

Both stages of the policy learn from such steps.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor
from torch.nn import functional as F

from afa.core.acquisition import acquire, batch_slices
from afa.core.dataset import Cases, Dataset
from afa.core.folds import draw_budgets
from afa.core.prices import to_units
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

STEP_COLUMNS = ("bought", "targets", "remaining")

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
    """The mask is the ranking's first t features, and the target is the next one."""
    schema = dataset.schema
    run.reseed()
    backbone = classifier.backbone.trainable().to(run.device)
    opening = choose_opening(dataset, backbone, settings.opening, run.seed)
    maker = StepMaker(schema, rankings, opening, min(settings.max_steps, schema.most_steps))
    feeder = Feeder(schema, dataset.train, run.device)
    rows, views = torch.cartesian_prod(
        ranked(dataset.train, rankings), torch.arange(feeder.views)
    ).T
    train = maker.make(feeder, rows, views, draw_budgets(schema, len(rows), numpy_random()))
    return Sequences(opening, train)


def choose_opening(dataset: Dataset, backbone: Backbone, length: int, seed: int) -> list[int]:
    """Forward selection on training cases, ended where validation cases speak against it."""
    schema, price_list = dataset.schema, dataset.schema.price_list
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
        known = mask_of(schema, order)[schema.owners]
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
    targets: np.ndarray  # [sequences, steps], padded with STOP
    remaining: np.ndarray  # [sequences, steps]: the budget left, in units

    def __len__(self) -> int:
        return len(self.ids)

    def save(self, path: Path) -> None:
        table = {"case": pa.array(self.ids), "view": pa.array(self.views)}
        taken = self.bought != STOP
        offsets = np.concatenate([[0], taken.sum(axis=1).cumsum()])
        for name in STEP_COLUMNS:
            table[name] = pa.ListArray.from_arrays(offsets, getattr(self, name)[taken])
        pq.write_table(pa.table(table), path)

    @staticmethod
    def load(path: Path) -> "Steps":
        table = pq.read_table(path).combine_chunks()
        lengths = np.diff(table["bought"].chunk(0).offsets)
        taken = np.arange(max(1, lengths.max())) < lengths[:, None]
        matrices = np.full((len(STEP_COLUMNS), *taken.shape), STOP)
        for matrix, name in zip(matrices, STEP_COLUMNS, strict=True):
            matrix[taken] = table[name].chunk(0).flatten()
        return Steps(table["case"].to_numpy().copy(), table["view"].to_numpy().copy(), *matrices)


@dataclass(frozen=True)
class Sequences:
    opening: list[int]
    train: Steps

    @property
    def length(self) -> int:
        return self.train.bought.shape[1]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "opening.json").write_text(json.dumps(self.opening))
        self.train.save(folder / "train.parquet")

    @staticmethod
    def load(folder: Path) -> "Sequences":
        return Sequences(
            json.loads((folder / "opening.json").read_text()),
            Steps.load(folder / "train.parquet"),
        )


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
    hits = purchases = 0
    for batch in batch_slices(schema, len(cases)):
        feeder = Feeder(schema, cases[batch], torch.device("cpu"))
        steps = maker.make_plain(feeder, Replay(trace.order[batch]))
        counted = (steps.bought != STOP) & ~np.isin(steps.targets, opening)
        hits += int((steps.bought == steps.targets)[counted].sum())
        purchases += int(counted.sum())
    return hits / max(purchases, 1)
