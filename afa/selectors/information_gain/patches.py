"""afa's own learner on images.

The policy rolls out, with a little noise, and the predictor is refitted on those masks. At a few
steps of each rollout several other patches are tried as well, and the policy learns to want them in
proportion to how far they turned out to move the belief.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.core.state import State
from afa.models.backbone import gumbel_like, predictor_loss, prefix_masks
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.images.backbone import ImageBackbone, Positions, StoredNetwork, patch_relevance
from afa.models.images.training import MAX_VALIDATION_CASES, Muon, ViewedCases
from afa.models.training import Losses, Run, numpy_random, train
from afa.selectors.lists import FixedOrder
from afa.selectors.settings import RefineSettings

HIDDEN = 192
PLACE = 64
# In logs: what a patch on the fixed list is favoured by, and what the next one gets on top.
LISTED_BONUS, NEXT_BONUS = 0.5, 0.2

BATCHES_PER_ROLLOUT = 8
ROLLOUT_NOISE = 0.15  # its mean scale at the peak learning rate; it fades with that rate

# Values [cases, values], their rollouts' order [cases, length] and labels [cases] → the losses.
RolloutLosses = Callable[[Tensor, Tensor, Tensor], Losses]

CANDIDATE_NOISE = 0.5
TRIED_STEPS, CANDIDATES = 3, 12
ENTROPY_FLOOR = 0.3


class GainPolicy(StoredNetwork, kind="patch_gain_policy"):
    """Scores are the logs of each patch's expected gain, up to a constant per case.

    It leaves the fixed list's order for a clear gain only, and the list itself for a large one, so
    that cases share their patches and the predictor learns those well.
    """

    def __init__(self, schema: Schema, backbone: ImageBackbone, fixed_list: list[int]) -> None:
        super().__init__(schema, backbone=backbone, fixed_list=fixed_list)
        self.backbone, self.fixed_list = backbone, fixed_list
        self.bought = Positions(backbone.layout, PLACE)
        self.wanted = Positions(backbone.layout, PLACE)
        self.prior = nn.Parameter(torch.zeros(backbone.layout.patches))
        last = nn.Linear(HIDDEN, PLACE, bias=False)
        nn.init.zeros_(last.weight)
        self.mlp = nn.Sequential(
            nn.Linear(backbone.embedding_size + len(schema.classes) + PLACE, HIDDEN),
            nn.ReLU(inplace=True),
            nn.Linear(HIDDEN, HIDDEN),
            nn.ReLU(inplace=True),
            last,
        )

    @staticmethod
    def untrained(dataset: Dataset, classifier: Classifier, fixed_list: list[int]) -> "GainPolicy":
        backbone = classifier.backbone.trainable()
        assert isinstance(backbone, ImageBackbone)
        policy = GainPolicy(dataset.schema, backbone, fixed_list)
        policy.prior.data = patch_relevance(backbone.layout, dataset.train) / 2
        return policy

    def forward(self, embeddings: Tensor, probabilities: Tensor, masks: Tensor) -> Tensor:
        """[..., embedding], [..., classes] and [..., patches] → scores [..., patches]."""
        places = masks.float() @ self.bought() / 2
        query = self.mlp(torch.cat([embeddings, 4 * probabilities, places], dim=-1))
        return F.linear(query / PLACE**0.5, self.wanted(), self.prior).float()

    def bonus(self, masks: Tensor) -> Tensor:
        """[..., patches] → what is added to each score, of the same shape."""
        listed = torch.tensor(self.fixed_list, dtype=torch.long, device=masks.device)
        left = ~masks[..., listed]
        bonus = torch.zeros(masks.shape, device=masks.device)
        bonus[..., listed] = LISTED_BONUS + NEXT_BONUS * (left & (left.cumsum(dim=-1) == 1))
        return bonus

    @torch.no_grad()
    def score(self, state: State) -> np.ndarray:
        device, arrays = self.backbone.device, (*self.backbone.history(state)[-1], state.mask)
        embeddings, probabilities, masks = (torch.as_tensor(a, device=device) for a in arrays)
        # As in `ImageBackbone.read`: weights cast here would be kept for updates too.
        with torch.autocast(device.type, enabled=False):
            scores: Tensor = self(embeddings, probabilities, masks) + self.bonus(masks)
        return scores.cpu().numpy()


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
) -> Candidate:
    backbone = policy.to(run.device).backbone
    method, schedule = Candidate(dataset.schema, policy, backbone), backbone.affordable(schedule)
    examples = ViewedCases(dataset.schema, dataset.train, run)
    validation = dataset.validation.sample(backbone.sample_size(MAX_VALIDATION_CASES), run.seed)

    def epoch_losses(_: int) -> Iterator[Losses]:
        # Rollouts advance one step at a time, so they are made for several batches at once.
        for values, labels in examples.batches(BATCHES_PER_ROLLOUT * schedule.batch_size):
            order = _roll_out(policy, values, ROLLOUT_NOISE * run.pace)
            count = -(-len(values) // schedule.batch_size)
            for rows in torch.arange(len(values)).tensor_split(count):
                yield losses(values[rows], order[rows], labels[rows])

    def validate() -> float:
        logits = torch.tensor(method.run(validation).probabilities[:, 1:]).clamp(min=1e-9).log()
        return float(predictor_loss(dataset.schema, logits, torch.tensor(validation.labels)))

    muon = Muon(policy, schedule)
    train(name, policy, schedule, run, len(examples), epoch_losses, validate, muon)
    return method


def _roll_out(policy: GainPolicy, values: Tensor, noise: float) -> Tensor:  # [cases, length]
    cases = Cases.unlabelled(values.cpu().numpy())
    trace = acquire(policy.schema, _Exploring(policy.eval(), noise), None, cases)
    policy.train()
    return torch.tensor(trace.order, device=values.device)


def refine(
    dataset: Dataset,
    classifier: Classifier,
    fixed_list: Candidate,
    settings: RefineSettings,
    run: Run,
) -> Candidate:
    """It starts from the predictor that the fixed list started from, so any lead is adapting's."""
    assert isinstance(fixed_list.selector, FixedOrder)
    policy = GainPolicy.untrained(dataset, classifier, fixed_list.selector.order)
    losses = partial(_losses, policy)
    return train_on_rollouts("refine", policy, losses, dataset, settings.images, run)


def _losses(policy: GainPolicy, values: Tensor, order: Tensor, labels: Tensor) -> Losses:
    backbone = policy.backbone
    steps, learned = backbone.rollout_steps(order, TRIED_STEPS)
    embeddings, try_next = backbone.look_ahead(values, order, steps)
    logits = backbone.head(embeddings)  # [cases, window, classes]

    tried = steps[:, :TRIED_STEPS]
    before = logits[:, :TRIED_STEPS].detach().float()
    masks = prefix_masks(order, tried, backbone.layout.patches)
    scores = policy(embeddings[:, :TRIED_STEPS], before.softmax(dim=-1), masks)
    wishes = scores.detach() + policy.bonus(masks) + CANDIDATE_NOISE * gumbel_like(scores)
    wishes = wishes.masked_fill(masks, -1e9)
    candidates = wishes.topk(min(CANDIDATES, masks.shape[-1])).indices  # [cases, tried, count]

    gains = _gains(before[:, :, None], try_next(candidates))
    # Sure cases still count, or the policy would learn little about its late steps.
    entropy = torch.special.entr(before.softmax(dim=-1)).sum(dim=-1, keepdim=True)
    repeated = masks.gather(2, candidates)  # only when fewer patches are left than are tried
    weights = (gains / (entropy + ENTROPY_FLOOR)).masked_fill(repeated, 0)
    log_shares = scores.gather(2, candidates).masked_fill(repeated, -1e9).log_softmax(dim=-1)
    return {
        "predictor_loss": predictor_loss(policy.schema, logits[:, learned], labels),
        "policy_loss": -(weights * log_shares).sum(dim=-1).mean(),
    }


def _gains(before: Tensor, after: Tensor) -> Tensor:
    """The fall in Brier score that the predictor itself expects: logits [..., classes] → [...].

    It lacks the label's noise, and unlike a gain in nats it is bounded for unfamiliar patches.
    """
    return 2 * (after.float().softmax(dim=-1) - before.softmax(dim=-1)).square().sum(dim=-1)
