"""Stage 2: the policy makes its own masks, and aims at the best-ranked feature that it lacks."""

from collections.abc import Iterator

import torch

from afa.core.acquisition import acquire
from afa.core.dataset import Dataset
from afa.core.folds import draw_budgets
from afa.models.cross_fitting import Candidate
from afa.models.training import Feeder, Losses, Run, numpy_random, shuffled_batches, train
from afa.selectors.rankings import Rankings
from afa.selectors.transformer import DecisionTransformer
from afa.steps.sequences import MAX_VALIDATION_CASES, Sequences, StepMaker, Steps, ranked
from afa.steps.settings import Stage2Settings
from afa.steps.stage1 import TorchTransformer, TrainingSteps

# The masks are made anew after this many updates, or each epoch if that comes sooner.
UPDATES_PER_ROLLOUT = 32
MAX_KEPT_SEQUENCES = 20_000


def train_stage2(
    dataset: Dataset,
    stage1: Candidate,
    rankings: Rankings,
    sequences: Sequences,
    settings: Stage2Settings,
    run: Run,
) -> Candidate:
    """Its by-product is the mask/target steps that the trained selector makes."""
    assert isinstance(stage1.selector, DecisionTransformer)
    network = TorchTransformer.of(stage1.selector).to(run.device)
    schema, backbone = dataset.schema, network.backbone
    schedule = backbone.affordable(settings.schedule(schema))
    maker = StepMaker(schema, rankings, sequences.opening, sequences.length)
    feeder = Feeder(schema, dataset.train, run.device)
    usable = ranked(dataset.train, rankings)
    held_out = dataset.validation.sample(backbone.sample_size(MAX_VALIDATION_CASES), run.seed)

    def roll_out(rows: torch.Tensor) -> Steps:
        views = torch.randint(feeder.views, rows.shape)
        budgets = draw_budgets(schema, len(rows), numpy_random())
        return maker.make(feeder, rows, views, budgets, network.as_method().selector)

    def epoch_losses(cases: int) -> Iterator[Losses]:
        chosen = usable[torch.randperm(len(usable))[:cases]]
        for part in shuffled_batches(cases, UPDATES_PER_ROLLOUT * schedule.batch_size):
            steps = TrainingSteps(network, feeder, roll_out(chosen[part]))
            network.train()
            for batch in shuffled_batches(len(part), schedule.batch_size):
                yield steps.losses(batch, settings.window) | {"prior_loss": backbone.prior_loss()}

    def validate() -> float:
        method = network.as_method()
        trace = acquire(
            schema, method.selector, method.predictor, held_out, max_steps=sequences.length
        )
        return float(schema.task.losses(trace.probabilities, held_out).mean())

    train("stage2", network, schedule, run, len(usable), epoch_losses, validate)
    run.reseed()
    method = network.as_method()
    own = Sequences(
        sequences.opening,
        roll_out(usable[: backbone.sample_size(MAX_KEPT_SEQUENCES)]),
        maker.make_plain(Feeder(schema, held_out, run.device), method.selector),
    )
    run.by_products.append(own.save)
    return method
