"""Stage 2: the policy makes its own masks, and aims at the best-ranked feature that it lacks."""

import copy
from collections.abc import Iterator

import torch

from afa.core.acquisition import acquire
from afa.core.dataset import Dataset
from afa.core.losses import log_loss
from afa.core.method import Method
from afa.methods.ranking.decision_transformer import DecisionTransformer
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import (
    MAX_VALIDATION_CASES,
    Sequences,
    StepMaker,
    Steps,
    draw_budgets,
    ranked,
)
from afa.methods.ranking.stage1 import Lesson
from afa.models.training import Feeder, Losses, Run, shuffled_batches, train
from afa.settings import Stage2Settings

# The masks are made anew after this many updates, or each epoch if that comes sooner.
UPDATES_PER_ROLLOUT = 32
MAX_KEPT_SEQUENCES = 20_000


def train_stage2(
    dataset: Dataset,
    stage1: Method,
    rankings: Rankings,
    sequences: Sequences,
    settings: Stage2Settings,
    run: Run,
) -> tuple[Method, Sequences]:
    """Also returns the mask/target steps that the finished policy makes."""
    schema, schedule = dataset.schema, settings.schedule(dataset.schema)
    assert isinstance(stage1.policy, DecisionTransformer)
    network = copy.deepcopy(stage1.policy).to(run.device)
    maker = StepMaker(schema, rankings, sequences.opening, sequences.length)
    feeder = Feeder(schema, dataset.train, run.device)
    usable = ranked(dataset.train, rankings)
    held_out = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)

    def roll_out(rows: torch.Tensor) -> Steps:
        network.eval()
        views = torch.randint(feeder.views, rows.shape)
        return maker.make(feeder, rows, views, draw_budgets(schema, len(rows)), network)

    def epoch_losses(cases: int) -> Iterator[Losses]:
        chosen = usable[torch.randperm(len(usable))[:cases]]
        for part in shuffled_batches(cases, UPDATES_PER_ROLLOUT * schedule.batch_size):
            lesson = Lesson(network, feeder, roll_out(chosen[part]))
            network.train()
            for batch in shuffled_batches(len(part), schedule.batch_size):
                yield lesson.losses(batch, settings.window) | {
                    "prior_loss": network.backbone.prior_loss()
                }

    def validate() -> float:
        trace = acquire(schema, network, network.backbone, held_out, max_steps=sequences.length)
        return float(log_loss(trace.probabilities, held_out.labels).mean())

    train("stage2", network, schedule, run, len(usable), epoch_losses, validate)
    torch.manual_seed(run.seed)
    own = Sequences(
        sequences.opening,
        roll_out(usable[:MAX_KEPT_SEQUENCES]),
        maker.make_plain(Feeder(schema, held_out, run.device), network),
    )
    return Method(schema, network, network.backbone), own
