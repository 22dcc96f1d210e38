"""Mask/target steps: what both policy stages learn from."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from afa.core.acquisition import acquire, batch_slices
from afa.core.budgets import draw_budgets
from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.core.state import STOP, Selector, State
from afa.core.trace import Trace
from afa.methods.orders import Replay
from afa.methods.ranking.opening import choose_opening
from afa.methods.ranking.rankings import Rankings, priorities
from afa.methods.ranking.settings import SequenceSettings
from afa.models.classifier import Classifier
from afa.models.training import Feeder, Run, numpy_random

MAX_VALIDATION_CASES = 2000
STEP_COLUMNS = ("bought", "targets", "remaining")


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
    validation: Steps

    @property
    def length(self) -> int:
        return self.train.bought.shape[1]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "opening.json").write_text(json.dumps(self.opening))
        self.train.save(folder / "train.parquet")
        self.validation.save(folder / "validation.parquet")

    @staticmethod
    def load(folder: Path) -> "Sequences":
        return Sequences(
            json.loads((folder / "opening.json").read_text()),
            Steps.load(folder / "train.parquet"),
            Steps.load(folder / "validation.parquet"),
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
            values = feeder.values(rows[batch], views[batch]).cpu().numpy()
            recorder = _TargetRecorder(
                self._wanted(ids[batch], views[batch].numpy(), values), selector
            )
            inputs = self.schema, recorder, None, Cases.unlabelled(values), budgets[batch]
            order = acquire(*inputs, max_steps=self.length).order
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


def first_stage_sequences(
    dataset: Dataset,
    classifier: Classifier,
    rankings: Rankings,
    settings: SequenceSettings,
    run: Run,
) -> Sequences:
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
    held_out = dataset.validation.sample(backbone.sample_size(MAX_VALIDATION_CASES), run.seed)
    return Sequences(opening, train, maker.make_plain(Feeder(schema, held_out, run.device)))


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
