"""Training a selector of patches together with its predictor, on the masks that it makes itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.sections import Schedule
from afa.core.state import State
from afa.methods.refine.gain_policy import GainPolicy
from afa.models.images.batches import MAX_VALIDATION_CASES, ShiftedCases, class_loss
from afa.models.images.muon import train_with_muon
from afa.models.training import Losses, Run, numpy_random

BATCHES_PER_ROLLOUT = 8
ROLLOUT_NOISE = 0.15  # its mean scale at the peak learning rate; it fades with that rate

# Values [cases, width], their rollouts' order [cases, length] and labels [cases] → the losses.
RolloutLosses = Callable[[Tensor, Tensor, Tensor], Losses]


@dataclass(frozen=True)
class _Exploring:
    policy: GainPolicy
    noise: float

    def score(self, state: State) -> np.ndarray:
        scores, random = self.policy.score(state), numpy_random()
        # Most steps stay close to the policy; a few stray far enough to find what it overlooks.
        scales = random.exponential(self.noise, (len(scores), 1))
        gumbel = -np.log(random.standard_exponential(scores.shape, np.float32) + 1e-20)  # quicker
        return scores + scales * gumbel


def train_on_rollouts(
    name: str,
    policy: GainPolicy,
    losses: RolloutLosses,
    dataset: Dataset,
    schedule: Schedule,
    run: Run,
) -> Method:
    backbone = policy.to(run.device).backbone
    method, schedule = Method(dataset.schema, policy, backbone), backbone.affordable(schedule)
    examples = ShiftedCases(dataset.schema, dataset.train, run)
    validation = dataset.validation.sample(backbone.sample_size(MAX_VALIDATION_CASES), run.seed)

    def epoch_losses(_: int) -> Iterator[Losses]:
        # Rollouts advance one step at a time, so they are made for several batches at once.
        for values, labels in examples.batches(BATCHES_PER_ROLLOUT * schedule.batch_size):
            rollouts = values, _roll_out(policy, values, ROLLOUT_NOISE * run.pace), labels
            count = -(-len(values) // schedule.batch_size)
            for batch in zip(*(part.tensor_split(count) for part in rollouts), strict=True):
                yield losses(*batch)

    def validate() -> float:
        logits = torch.tensor(method.run(validation).probabilities[:, 1:]).clamp(min=1e-9).log()
        return float(class_loss(logits, torch.tensor(validation.labels)))

    train_with_muon(name, policy, schedule, run, len(examples), epoch_losses, validate)
    return method


def _roll_out(policy: GainPolicy, values: Tensor, noise: float) -> Tensor:  # [cases, length]
    cases = Cases.unlabelled(values.cpu().numpy())
    trace = acquire(policy.schema, _Exploring(policy.eval(), noise), None, cases)
    policy.train()
    return torch.tensor(trace.order, device=values.device)
