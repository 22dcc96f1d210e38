"""Training on images, each seen in one of its views, with the optimiser Muon."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from afa.core.dataset import Cases
from afa.core.layouts import layout_of
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.models.images.textures import SMALLEST_TEXTURED
from afa.models.training import (
    Feeder,
    Losses,
    Run,
    has_bfloat16,
    parameter_groups,
    rearranged,
    seed_torch,
    shuffled_batches,
    train,
)
from afa.reading.images.pixels import detect_shift

MAX_VALIDATION_CASES = 2048
SETTLING_PACE = 0.2  # of the peak learning rate: the last third of training is below it

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_UPDATE_SIZE = 0.2  # the root mean square of a typical step, so that one rate serves both
SIDES = range(32, 257)  # of the shorter side: below are input and output layers, above is too dear


@dataclass(frozen=True)
class Objective:
    """A loss under masks or orders that are drawn anew for each batch."""

    name: str
    draw: Callable[[int], Tensor]  # for so many cases
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]  # of values, what was drawn, and labels

    def validation(self, cases: Cases, size: int, device: torch.device) -> Callable[[], float]:
        """The mean loss of `cases`, with the same random numbers at every call."""
        drawn = self.draw(len(cases))

        def validate() -> float:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                seed_torch(0, device)
                return sum(
                    float(self.loss(values, drawn[rows], labels)) * len(labels)
                    for rows, values, labels in plain_batches(cases, size, device)
                ) / len(cases)

        return validate


class ShiftingFeeder(Feeder):
    """Without small shifts, a predictor learns a few patches' pixels by heart."""

    def __init__(self, schema: Schema, cases: Cases, run: Run) -> None:
        super().__init__(schema, cases, run.device)
        self._run, layout = run, layout_of(schema)
        sources = layout.shift_sources(detect_shift(layout, cases))
        self._shifts = torch.tensor(sources, device=run.device)
        # A large patch still shows its own part of the subject, so its shifts need never end.
        self._settles = layout.patch < SMALLEST_TEXTURED

    def values(self, rows: Tensor, views: Tensor | None = None) -> Tensor:
        drawn = torch.randint(len(self._shifts), rows.shape)
        if self._settles:
            drawn *= _moved(len(rows), self._run)
        return rearranged(self.as_stored(rows, views), self._shifts, drawn.to(self.device)).float()


def _moved(count: int, run: Run) -> Tensor:
    """Which of so many examples are turned or shifted: ever fewer as training ends.

    A move keeps the class, but hides that subjects tend to lie off centre, or to face one way.
    """
    return torch.rand(count) < run.pace / SETTLING_PACE


class ViewedCases:
    """Every view of every case counts as one example."""

    def __init__(self, schema: Schema, cases: Cases, run: Run, shifted: bool = True) -> None:
        self._run = run
        self._feeder = (
            ShiftingFeeder(schema, cases, run) if shifted else Feeder(schema, cases, run.device)
        )

    def __len__(self) -> int:
        return len(self._feeder) * self._feeder.views

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Shuffled values [batch, width] and labels [batch]."""
        feeder = self._feeder
        for examples in shuffled_batches(len(self), size):
            rows = (examples // feeder.views).to(feeder.device)
            views = examples % feeder.views * _moved(len(examples), self._run)
            yield feeder.values(rows, views.to(feeder.device)), feeder.labels[rows]

    def unmoved_batches(self, size: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The same for at most `limit` cases, each as it is."""
        chosen = torch.randperm(len(self._feeder))[:limit].to(self._feeder.device)
        for rows in chosen.tensor_split(math.ceil(len(chosen) / size)):
            yield self._feeder.as_stored(rows).float(), self._feeder.labels[rows]

    def train(
        self, name: str, network: nn.Module, objective: Objective, schedule: Schedule, held: Cases
    ) -> None:
        """With Muon, keeping the checkpoint that is best on the `held` cases."""

        def epoch_losses(_: int) -> Iterator[Losses]:
            for values, labels in self.batches(schedule.batch_size):
                yield {objective.name: objective.loss(values, objective.draw(len(values)), labels)}

        run, muon = self._run, Muon(network, schedule)
        validate = objective.validation(held, schedule.batch_size, run.device)
        train(name, network, schedule, run, len(self), epoch_losses, validate, muon)


def plain_batches(
    cases: Cases, size: int, device: torch.device
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """The cases as they are, in order: their rows, values [batch, width] and labels [batch]."""
    for rows in (slice(start, start + size) for start in range(0, len(cases), size)):
        values = torch.tensor(cases.values[rows], device=device).float()
        yield rows, values, torch.tensor(cases.labels[rows], device=device)


class Muon(torch.optim.AdamW):
    """Jordan et al. 2024: momentum, made orthogonal, for hidden matrices; AdamW for the rest.

    It brings the small image networks to a given loss in far fewer updates than AdamW alone.
    `torch.optim.Muon` always orthogonalises in bfloat16, which many CPUs only emulate.
    """

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        super().__init__(
            parameter_groups(network, schedule),
            schedule.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=schedule.weight_decay,
            foreach=True,
        )
        layers = (m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        self._matrices = {m.weight for m in layers if min(m.weight.flatten(1).shape) in SIDES}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    self._move(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # so that AdamW passes it over
        return super().step(closure)

    def _move(self, weight: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        if not (state := self.state[weight]):  # AdamW loads no state that lacks a step
            state.update(mean=torch.zeros_like(weight), step=torch.tensor(0.0))
        state["mean"].lerp_(gradient, 1 - MOMENTUM)
        update = gradient.lerp(state["mean"], MOMENTUM).flatten(1)
        update = orthogonalise(update.bfloat16() if has_bfloat16(update.device) else update)
        size = ADAM_UPDATE_SIZE * max(update.shape) ** 0.5
        weight.mul_(1 - rate * decay).add_(update.reshape(weight.shape), alpha=-rate * size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
