"""Muon (Jordan et al. 2024): momentum, made orthogonal, for hidden matrices; AdamW for the rest.

It brings the small image networks to a given loss in far fewer updates than AdamW alone.
`torch.optim.Muon` orthogonalises in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from afa.core.sections import Schedule
from afa.models.training import Losses, Run, parameter_groups, train

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_UPDATE_SIZE = 0.2  # the root mean square of a typical step, so that one rate serves both
SIDES = range(32, 257)  # of the shorter side: below are input and output layers, above is too dear


class Muon(torch.optim.Optimizer):
    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        defaults = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        super().__init__(parameter_groups(network, schedule), defaults)
        layers = (m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        self._matrices = {m.weight for m in layers if min(m.weight.flatten(1).shape) in SIDES}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            self._step_group(group)

    def _step_group(self, group: dict[str, Any]) -> None:
        rate, decay = group["lr"], group["weight_decay"]
        others = []
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            state = self.state[weight]
            if not state:
                state["mean"] = torch.zeros_like(weight)
                if weight not in self._matrices:
                    state.update(square=torch.zeros_like(weight), step=torch.tensor(0.0))
            if weight not in self._matrices:
                others.append(weight)
                continue
            state["mean"].lerp_(weight.grad, 1 - MOMENTUM)
            update = orthogonalise(weight.grad.lerp(state["mean"], MOMENTUM).flatten(1))
            size = ADAM_UPDATE_SIZE * max(update.shape) ** 0.5
            weight.mul_(1 - rate * decay).add_(update.reshape(weight.shape), alpha=-rate * size)

        means, squares, steps = (
            [self.state[weight][name] for weight in others] for name in ("mean", "square", "step")
        )
        gradients = [weight.grad for weight in others]
        settings: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "foreach": True}
        settings |= {"lr": rate, "weight_decay": decay, "amsgrad": False, "maximize": False}
        if others:
            adamw(others, gradients, means, squares, [], steps, **settings)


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


def train_with_muon(
    name: str,
    network: nn.Module,
    schedule: Schedule,
    run: Run,
    count: int,
    epoch_losses: Callable[[int], Iterator[Losses]],
    validate: Callable[[], float],
) -> None:
    train(name, network, schedule, run, count, epoch_losses, validate, Muon(network, schedule))
