"""Stage 2: the policy makes its own masks, and aims at the best-ranked feature that it lacks."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from afa.core.dataset import Dataset
from afa.core.folds import draw_budgets
from afa.metrics.rankings import SUMMARY_FILE
from afa.models.cross_fitting import Candidate
from afa.models.training import Losses, Run, numpy_random, shuffled_batches
from afa.selectors.rankings import Rankings
from afa.selectors.transformer import DecisionTransformer
from afa.steps.ranking_summary import summarise
from afa.steps.sequences import Sequences, StepMaker, Steps, ranked
from afa.steps.settings import Stage2Settings
from afa.steps.stage1 import TorchTransformer, TrainingSteps, feeder_for, train_stage

# The masks are made anew after this many updates, or each epoch if that comes sooner.
UPDATES_PER_ROLLOUT = 32
MAX_KEPT_SEQUENCES, HIT_CASES = 20_000, 1000


def train_stage2(
    dataset: Dataset,
    stage1: Candidate,
    rankings: Rankings,
    sequences: Sequences,
    settings: Stage2Settings,
    run: Run,
) -> Candidate:
    """Its by-products are the steps that the trained selector makes, and the report's summary."""
    assert isinstance(stage1.selector, DecisionTransformer)
    network = TorchTransformer.of(stage1.selector).to(run.device)
    schema, backbone = dataset.schema, network.backbone
    schedule = backbone.affordable(settings.schedule(schema))
    maker = StepMaker(schema, rankings, sequences.opening, sequences.length)
    feeder = feeder_for(network, dataset.train, run)
    usable = ranked(dataset.train, rankings)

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

    method = train_stage("stage2", network, dataset, schedule, run, len(usable), epoch_losses)

    def save_by_products(folder: Path) -> None:
        run.reseed()
        kept = usable[: backbone.sample_size(MAX_KEPT_SEQUENCES)]
        replace(sequences, train=roll_out(kept)).save(folder)
        held_out = dataset.validation.each_once.sample(backbone.sample_size(HIT_CASES), run.seed)
        selectors = {"stage1": stage1.selector, "stage2": method.selector}
        summary = summarise(dataset, maker, selectors, held_out)
        (folder / SUMMARY_FILE).write_text(summary.model_dump_json(), encoding="utf-8")

    run.by_products.append(save_by_products)
    return method
