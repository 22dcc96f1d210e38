"""Refining stage 2 on images.

The policy rolls out, with a little noise, and the predictor is refitted on those masks. At a few
steps of each rollout several other patches are tried as well, and the policy learns to want them in
proportion to the information that they turned out to give.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.sections import Schedule
from afa.core.state import State
from afa.methods.finishing import best_candidate
from afa.methods.orders import FixedOrder
from afa.methods.refine.gain_policy import GainPolicy
from afa.methods.refine.settings import RefineSettings
from afa.models.classifier import Classifier
from afa.models.images.backbone import as_image_backbone, information, prefix_masks
from afa.models.images.batches import MAX_VALIDATION_CASES, ShiftedCases, class_loss, gumbel_like
from afa.models.images.muon import Muon
from afa.models.images.patches import patch_relevance
from afa.models.training import Losses, Run, numpy_random, train

BATCHES_PER_ROLLOUT = 8
ROLLOUT_NOISE = 0.15  # its mean scale at the peak learning rate; it fades with that rate
CANDIDATE_NOISE = 0.5
TRIED_STEPS, CANDIDATES = 4, 6
ENTROPY_FLOOR = 0.1


@dataclass(frozen=True)
class _Exploring:
    policy: GainPolicy
    noise: float

    def score(self, state: State) -> np.ndarray:
        scores, random = self.policy.score(state), numpy_random()
        # Most steps stay close to the policy; a few stray far enough to find what it overlooks.
        scales = random.exponential(self.noise, (len(scores), 1))
        return scores + scales * random.gumbel(size=scores.shape)


def refine(
    dataset: Dataset,
    _: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> Method:
    """It starts from the better predictor, and falls back on stage 2 if that does better."""
    assert isinstance(fixed_list.selector, FixedOrder)
    start = best_candidate([fixed_list, stage2], dataset, run.seed)
    start = fixed_list if start.selector is fixed_list.selector else stage2  # not yet calibrated
    backbone = as_image_backbone(start.predictor).trainable()
    policy = GainPolicy(dataset.schema, backbone, fixed_list.selector.order)
    policy.prior.data = patch_relevance(policy.backbone.layout, dataset.train) / 2
    fit_gain_policy(policy.to(run.device), dataset, settings.images, run)
    return best_candidate([Method(dataset.schema, policy, backbone), stage2], dataset, run.seed)


def fit_gain_policy(policy: GainPolicy, dataset: Dataset, schedule: Schedule, run: Run) -> None:
    examples = ShiftedCases(dataset.schema, dataset.train, run.device)
    validation = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    optimizer = Muon(policy, schedule)

    def epoch_losses(_: int) -> Iterator[Losses]:
        # Rollouts advance one step at a time, so they are made for several batches at once.
        for values, labels in examples.batches(BATCHES_PER_ROLLOUT * schedule.batch_size):
            noise = ROLLOUT_NOISE * optimizer.param_groups[0]["lr"] / schedule.learning_rate
            rollouts = values, _roll_out(policy, values, noise), labels
            count = -(-len(values) // schedule.batch_size)
            for batch in zip(*(part.tensor_split(count) for part in rollouts), strict=True):
                yield _losses(policy, *batch)

    def validate() -> float:
        beliefs = Method(dataset.schema, policy, policy.backbone).run(validation).probabilities
        logits = torch.tensor(beliefs[:, 1:]).clamp(min=1e-9).log()
        return float(class_loss(logits, torch.tensor(validation.labels)))

    train("refine", policy, schedule, run, len(examples), epoch_losses, validate, optimizer)


def _roll_out(policy: GainPolicy, values: Tensor, noise: float) -> Tensor:  # [cases, length]
    cases = Cases.unlabelled(values.cpu().numpy())
    trace = acquire(policy.schema, _Exploring(policy.eval(), noise), None, cases)
    policy.train()
    return torch.tensor(trace.order, device=values.device)


def _losses(policy: GainPolicy, values: Tensor, order: Tensor, labels: Tensor) -> Losses:
    backbone = policy.backbone
    steps = backbone.training_steps(order)
    embeddings, try_next = backbone.look_ahead(values, order, steps)
    logits = backbone.head(embeddings)  # [cases, window, classes]

    tried = steps[:, :TRIED_STEPS]
    before = logits[:, :TRIED_STEPS].detach().float()
    masks = prefix_masks(order, tried, backbone.layout.patches)
    scores = policy(embeddings[:, :TRIED_STEPS], before.softmax(dim=-1), masks)
    wishes = scores.detach() + policy.bonus(masks) + CANDIDATE_NOISE * gumbel_like(scores)
    wishes = wishes.masked_fill(masks, -1e9)
    candidates = wishes.topk(min(CANDIDATES, masks.shape[-1])).indices  # [cases, tried, count]

    gains = _gains(before[:, :, None], try_next(candidates), labels)
    # Sure cases still count, or the policy would learn little about its late steps.
    entropy = torch.special.entr(before.softmax(dim=-1)).sum(dim=-1, keepdim=True)
    repeated = masks.gather(2, candidates)  # only when fewer patches are left than are tried
    weights = (gains / (entropy + ENTROPY_FLOOR)).masked_fill(repeated, 0)
    log_shares = scores.gather(2, candidates).masked_fill(repeated, -1e9).log_softmax(dim=-1)
    return {
        "predictor_loss": class_loss(logits, labels),
        "policy_loss": -(weights * log_shares).sum(dim=-1).mean(),
    }


def _gains(before: Tensor, after: Tensor, labels: Tensor) -> Tensor:  # [cases, tried, count]
    """The belief's move is steady, but flatters unfamiliar patches; the fall in loss does not."""
    rise = after.float().log_softmax(dim=-1) - before.log_softmax(dim=-1)
    fall_in_loss = rise.take_along_dim(labels[:, None, None, None], dim=-1)[..., 0]
    return (information(before, after) + fall_in_loss) / 2
