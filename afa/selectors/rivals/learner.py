"""The three steps by which every neural rival is trained. Each adds its loss and way of exploring.

Its classifier is pretrained on random masks. Both networks then learn from the training cases,
and the validation cases pick the checkpoint. From there they go on with both splits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.dataset import Cases, Dataset
from afa.core.sections import Schedule
from afa.models.backbone import TorchLayers, load_weights, weights_of
from afa.models.cross_fitting import Candidate
from afa.models.masked_network import Array, Weights
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, numpy_random, train
from afa.selectors.rivals.saved import NetworkPair, mlp, pair_terms
from afa.selectors.rivals.states import EncodedCases, Shortlist, States
from afa.selectors.settings import RivalSettings

DROPOUT = 0.3
SMALL_TABLE = 2000  # cases; beyond it the networks get wider, and their dropout less
MOST_WIDENING = 1.5
DROPOUT_PATTERNS = 2048
SPARSITY = 6.0  # the group lasso's weight beside the summed loss of all cases
UPDATES_PER_ROLLOUT = 50
EXCLUDED = -1e4  # a logit that is never chosen

CHECKPOINTS = 8
MAX_VALIDATION_CASES = 1500
# An epoch counts as at least, and at most, so many cases. With more classes there is more to learn.
FEWEST_CASES, MOST_CASES_PER_BIT, FEWEST_BITS = 600, 1280, 2
MOST_HASTE = 3.0  # a large table bears a higher rate, as it is not learned by heart
REFIT_UPDATES = 0.3  # of those that the chosen checkpoint has had
REFIT_RATE = 0.5
# Noise on the scaled values. It helps a small table whose signal is weak, and blurs a sharp one.
JITTERS = (0.0, 0.6)


@dataclass(frozen=True)
class Capacity:
    units: int
    dropout: float

    @staticmethod
    def for_cases(count: int, units: int) -> "Capacity":
        size = max(1, count / SMALL_TABLE)
        extra = int(units * (min(size**0.25, MOST_WIDENING) - 1))
        return Capacity(units + extra - extra % 16, DROPOUT / size)


class Mlp(TorchLayers):
    """Dropout picks among patterns that are drawn once, as drawing is slower than the layers."""

    def __init__(self, inputs: int, outputs: int, capacity: Capacity) -> None:
        super().__init__()
        self.patterns, units = {}, capacity.units
        ones = torch.ones(DROPOUT_PATTERNS, units)
        for name, size, following in (("0", inputs, "3"), ("3", units, "6")):
            self.add_module(name, nn.Linear(size, units))
            self.patterns[following] = F.dropout(ones, capacity.dropout)
        self.add_module("6", nn.Linear(units, outputs))

    def forward(self, inputs: Tensor) -> Array:
        return mlp(self, "", inputs)

    def relu(self, inputs: Array) -> Array:
        return inputs.relu_()

    def dropout(self, name: str, inputs: Array) -> Array:
        if not inputs.requires_grad:  # as in rollouts and targets
            return inputs
        drawn = torch.randint(DROPOUT_PATTERNS, inputs.shape[:-1])
        return inputs * F.embedding(drawn, self.patterns[name])


class TorchPair(nn.Module):
    """It sees the shortlisted features only, and is saved for all of them."""

    saved_as: ClassVar[type[NetworkPair]]
    phases: ClassVar[int] = 1  # each as long as its schedule
    explores: ClassVar[tuple[float, float]]  # at first and at last, unless it has its own way

    def __init__(
        self, shortlist: Shortlist, scaling: NormalScores, capacity: Capacity, train: Cases
    ) -> None:
        super().__init__()
        self.shortlist, self.scaling, self.schema = shortlist, scaling, shortlist.schema
        self.encoding = pair_terms(self.schema, scaling.of_columns(shortlist.columns))
        self.train_cases = self.encode(train)
        self.feature_count = len(self.schema.features)
        self.input_count = len(self.encoding.columns) + self.feature_count
        self.progress = nn.Buffer(torch.zeros(()))  # the share of its updates that it has had
        self._owners = torch.tensor(self.schema.owners[self.encoding.columns])  # [terms]
        self._one_term_each = self._owners.tolist() == list(range(self.feature_count))
        self.classifier = Mlp(self.input_count, len(self.schema.classes), capacity)
        self.selector = self.build_selector(capacity)

    @property
    def phase(self) -> int:
        return min(int(self.progress * self.phases), self.phases - 1)

    def build_selector(self, capacity: Capacity) -> Mlp:
        return Mlp(self.input_count, self.feature_count, capacity)

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        raise NotImplementedError

    def prior_loss(self, cases: int) -> Tensor:
        """A group lasso on the classifier's inputs, so that it does not learn cases by heart."""
        by_input = self.classifier.get_parameter("0.weight").square().sum(dim=0)
        return (by_input + 1e-12).sqrt().sum() * (SPARSITY / cases)

    def exploration(self) -> float:
        """The share of random choices in training's rollouts."""
        first, last = self.explores
        return float(first * (last / first) ** self.progress)

    def encode(self, cases: Cases) -> EncodedCases:
        return EncodedCases(self.schema, self.encoding, self.shortlist.narrowed(cases))

    def term_mask(self, mask: Tensor) -> Tensor:
        """[..., features] → [..., terms], both float."""
        if overlaps := self.schema.overlaps:
            return (mask @ torch.from_numpy(overlaps.holds[:, self.encoding.columns])).clamp(max=1)
        return mask if self._one_term_each else mask[..., self._owners]

    def masked(self, terms: Tensor, mask: Tensor) -> Tensor:
        """`mask` [..., features] may be soft: [..., terms + features]."""
        mask = mask.float()
        if overlaps := self.schema.overlaps:  # as in the loop, a panel also gives what it holds
            settled = overlaps.within(overlaps.columns(mask.detach().numpy() >= 1))
            mask = torch.maximum(mask, torch.from_numpy(settled).float())
        shown = terms * self.term_mask(mask)
        return torch.cat([shown, mask.expand(*shown.shape[:-1], -1)], dim=-1)

    def case_losses(self, terms: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        """The classifier's log loss [...]. The arguments broadcast."""
        return log_losses(self.classifier(self.masked(terms, mask)), labels)

    def scores(self, terms: Tensor, mask: Tensor, costs: np.ndarray) -> np.ndarray:
        """As the saved selector gives them: [cases, features]."""
        logits = self.selector(self.masked(terms, mask))[:, : self.feature_count]
        return self.saved_as.wanted(logits.numpy(), costs)

    def exploring_scores(self, terms: Tensor, mask: Tensor, costs: np.ndarray) -> np.ndarray:
        scores, random = self.scores(terms, mask, costs), numpy_random()
        exploring = random.random(len(scores)) < self.exploration()
        scores[exploring] = random.random((exploring.sum(), self.feature_count))
        return scores

    def batches(self, cases: EncodedCases, size: int, updates: int) -> Iterator[States]:
        for part in np.array_split(range(updates), max(1, round(updates / UPDATES_PER_ROLLOUT))):
            rows, masks = cases.visited(self.exploring_scores, size * len(part))
            yield from map(cases.states, rows.split(size), masks.split(size))

    def held_out_loss(self, cases: EncodedCases) -> float:
        """The log loss over the budgets, with hard choices."""
        trace, losses = cases.run(self.scores, torch.arange(len(cases))), []
        for budget in self.schema.curve_budgets or [0.0]:
            masks = cases.masks_at(trace.order, (trace.spent[:, 1:] <= budget).sum(axis=1))
            losses.append(float(self.case_losses(cases.terms, cases.labels, masks).mean()))
        return float(np.mean(losses))

    def as_method(self) -> Candidate:
        pair = self.saved_as(self.shortlist.whole, self.saved_config(), self.saved_weights())
        return Candidate(pair.schema, pair, pair)

    def saved_config(self) -> dict[str, Any]:
        return {"scaling": self.scaling}

    def saved_weights(self) -> Weights:
        kept, count = self.shortlist.features, len(self.shortlist.whole.features)
        weights = self.weights_for_all_inputs("selector", "classifier")
        for name, fill in {"selector.6.weight": 0, "selector.6.bias": EXCLUDED}.items():
            weights[name] = _spread(weights[name][: len(kept)], kept, count, fill)
        return weights

    def weights_for_all_inputs(self, *networks: str) -> Weights:
        """Those of the inputs that are not on the shortlist are zero."""
        whole = self.shortlist.whole
        owners = np.r_[whole.owners[pair_terms(whole, self.scaling).columns], : len(whole.features)]
        kept = np.flatnonzero(np.isin(owners, self.shortlist.features))
        weights = {k: v for k, v in weights_of(self).items() if k.partition(".")[0] in networks}
        for name in (f"{network}.0.weight" for network in networks):
            weights[name] = _spread(weights[name].T, kept, len(owners), 0).T.copy()
        return weights


def log_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """[..., classes], and labels that broadcast to [...] → [...]."""
    # torch's softmax is far quicker across a long axis than along a short one.
    by_class = logits.movedim(-1, 0).contiguous().log_softmax(dim=0)
    return -by_class.gather(0, labels.expand(logits.shape[:-1])[None])[0]


def _spread(rows: np.ndarray, positions: np.ndarray, count: int, fill: float) -> np.ndarray:
    spread = np.full((count, *rows.shape[1:]), fill, dtype=rows.dtype)
    spread[positions] = rows
    return spread


def train_pair(
    pair_class: type[TorchPair], dataset: Dataset, settings: RivalSettings, run: Run
) -> Candidate:
    name = pair_class.saved_as.kind
    schedule = _sized(getattr(settings, name), dataset)
    run = replace(run, device=torch.device("cpu"))
    capacity = Capacity.for_cases(len(dataset.train), settings.width)
    scaling = NormalScores.fit(dataset.train.values, dataset.train.measured)
    pair = pair_class(Shortlist.of(dataset, run.seed), scaling, capacity, dataset.train)
    held_out = pair.encode(dataset.validation.sample(MAX_VALIDATION_CASES, run.seed))
    pretraining = _sized(settings.pretraining, dataset)
    jitter = _pretrain(f"{name}_pretraining", pair, held_out, pretraining, run)
    total = pair.phases * schedule.max_updates

    def learn_from(cases: EncodedCases) -> Callable[[int], Iterator[Losses]]:
        def losses(updates: int) -> Iterator[Losses]:
            for states in pair.batches(cases, schedule.batch_size, updates):
                pair.progress.add_(1 / total).clamp_(max=1)
                states = replace(states, terms=_jittered(states.terms, jitter))
                yield pair.losses(states, cases) | {"prior_loss": pair.prior_loss(len(cases))}

        return losses

    validate = partial(pair.held_out_loss, held_out)
    _fit(name, pair, schedule, run, total, learn_from(pair.train_cases), validate)
    first, development = pair.as_method(), pair.encode(dataset.development)
    gentler = schedule.model_copy(update={"learning_rate": REFIT_RATE * schedule.learning_rate})
    updates = math.ceil(REFIT_UPDATES * float(pair.progress) * total)
    _fit(f"{name}_refit", pair, gentler, run, updates, learn_from(development))
    return first.refitted(pair.as_method())


def _pretrain(
    name: str, pair: TorchPair, held_out: EncodedCases, schedule: Schedule, run: Run
) -> float:
    """Returns the jitter that validation cases prefer, and leaves the classifier that had it."""
    cases, untrained = pair.train_cases, weights_of(pair.classifier)
    rows, masks = held_out.checked_masks()

    def losses(jitter: float, updates: int) -> Iterator[Losses]:
        for rows in torch.randint(len(cases), (updates, schedule.batch_size)):
            terms = _jittered(cases.terms[rows], jitter)
            loss = pair.case_losses(terms, cases.labels[rows], cases.random_masks(rows)).mean()
            yield {"predictor_loss": loss, "prior_loss": pair.prior_loss(len(cases))}

    @torch.no_grad()
    def validate() -> float:
        return float(pair.case_losses(held_out.terms[rows], held_out.labels[rows], masks).mean())

    tried = []
    for jitter in JITTERS if len(cases) <= SMALL_TABLE else JITTERS[:1]:
        load_weights(pair.classifier, untrained)
        label, updates = name + "_jittered" * (jitter > 0), schedule.max_updates
        _fit(label, pair.classifier, schedule, run, updates, partial(losses, jitter), validate)
        tried.append((validate(), jitter, weights_of(pair.classifier)))
    _, jitter, weights = min(tried, key=lambda trial: trial[0])
    load_weights(pair.classifier, weights)
    return jitter


def _jittered(terms: Tensor, spread: float) -> Tensor:
    return terms + spread * torch.randn_like(terms) if spread else terms


def _sized(schedule: Schedule, dataset: Dataset) -> Schedule:
    """With the rate for this table, and with `max_updates` as the number that is made."""
    cases, bits = len(dataset.train), max(FEWEST_BITS, math.log2(len(dataset.schema.classes)))
    counted = min(max(cases, FEWEST_CASES), MOST_CASES_PER_BIT * bits)
    updates = min(math.ceil(schedule.epochs * counted / schedule.batch_size), schedule.max_updates)
    rate = schedule.learning_rate * min(max(1, cases / SMALL_TABLE) ** 0.5, MOST_HASTE)
    return schedule.model_copy(update={"max_updates": updates, "learning_rate": rate})


def _fit(
    name: str,
    network: nn.Module,
    schedule: Schedule,
    run: Run,
    updates: int,
    losses: Callable[[int], Iterator[Losses]],  # of so many updates
    validate: Callable[[], float] | None = None,
) -> None:
    """An epoch of the shared loop lasts from one checkpoint to the next."""
    epochs = min(CHECKPOINTS, updates) if validate else 1
    each = updates // epochs
    plan = schedule.model_copy(update={"epochs": epochs, "max_updates": epochs * each})
    train(name, network, plan, run, each * plan.batch_size, lambda _: losses(each), validate)
