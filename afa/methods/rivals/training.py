"""The three steps by which every neural rival is trained.

Its classifier is pretrained on random masks. Both networks then learn from the training cases,
and the validation cases pick the checkpoint. From there they go on with both splits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.sections import Schedule
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.shortlist import Shortlist
from afa.methods.rivals.states import EncodedCases
from afa.methods.rivals.torch_pair import SMALL_TABLE, Capacity, TorchPair
from afa.models.backbone import load_weights, weights_of
from afa.models.scaling import NormalScores
from afa.models.training import Losses, Run, train

CHECKPOINTS = 8
MAX_VALIDATION_CASES = 1500
# An epoch counts as at least, and at most, so many cases. With more classes there is more to learn.
FEWEST_CASES, MOST_CASES_PER_BIT, FEWEST_BITS = 600, 1280, 2
MOST_HASTE = 3.0  # a large table bears a higher rate, as it is not learned by heart
REFIT_UPDATES = 0.3  # of those that the chosen checkpoint has had
REFIT_RATE = 0.5
# Noise on the scaled values. It helps a small table whose signal is weak, and blurs a sharp one.
JITTERS = (0.0, 0.6)


def train_pair(
    pair_class: type[TorchPair], dataset: Dataset, settings: RivalSettings, run: Run
) -> Method:
    name = pair_class.saved_as.kind
    schedule = _sized(getattr(settings, name), dataset)
    run = replace(run, device=torch.device("cpu"))
    capacity = Capacity.for_cases(len(dataset.train), settings.width)
    scaling = NormalScores.fit(dataset.train.values)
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
