"""The classifier: a model to explain, and the masked network, pretrained on random masks.

For tables that model is boosted trees, or a user's own estimator. Images have
`afa.models.images.pretraining`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from afa.core.dataset import Cases, Dataset
from afa.core.folds import held_out_rotations
from afa.models.backbone import Backbone, predictor_loss
from afa.models.classifier import Classifier
from afa.models.scaling import NormalScores, category_counts
from afa.models.settings import ClassifierSettings
from afa.models.tables.objectives import objective_of
from afa.models.tables.own_predictor import fit_estimator
from afa.models.tables.subsets import fit_complete
from afa.models.tables.torch_network import TableBackbone
from afa.models.tables.trees import Trees, boost
from afa.models.training import Feeder, Losses, Run, shuffled_batches, train

MAX_TREE_CASES = 200_000
# Trees, and trees × cases. Each class has its own, and explaining them takes time.
MAX_TREES, MAX_WORK = 1200, 15_000_000
MAX_VALIDATION_CASES = 2000
LONGEST_RANDOM_MASK = 35
STEPS_PER_CASE = 6  # neighbouring steps would teach much the same


def train_classifier(
    dataset: Dataset, settings: ClassifierSettings, run: Run, estimator: Any = None
) -> Classifier:
    schema, cases = dataset.schema, dataset.train.sample(MAX_TREE_CASES, run.seed)
    own = None if estimator is None else fit_estimator(estimator, dataset, run.seed)
    trees, gains = _boost(dataset, cases, settings.trees, run.seed)
    run.reseed()
    backbone = TableBackbone(
        schema,
        scaling=NormalScores.fit(cases.values, cases.measured),
        width=settings.width,
        dropout=settings.dropout,
        prior=settings.prior / len(dataset.train),
    ).to(run.device)
    _pretrain(backbone, dataset, gains, settings, run)
    held = held_out_rotations(dataset, settings.held_out_cases)
    complete, by_fold = fit_complete(dataset, held, run.seed)
    return Classifier(
        backbone=backbone.runnable(),
        explained=own or trees,
        complete=complete,
        absence=settings.absence,
        complete_by_fold=[*by_fold],
    )


def _boost(dataset: Dataset, cases: Cases, rounds: int, seed: int) -> tuple[Trees, np.ndarray]:
    """Trees on every column, and what each feature gains them: [features]."""
    schema, objective = dataset.schema, objective_of(dataset.schema)
    held_out = dataset.validation.sample(MAX_TREE_CASES // 4, seed)
    trees = min(MAX_TREES, max(rounds, MAX_WORK // len(cases)))
    booster = boost(
        (cases.values, objective.targets(cases)),
        classes=objective.classes,
        categorical=category_counts(schema) > 0,
        rounds=min(rounds, max(20, trees // (objective.classes or 1))),
        validation=(held_out.values, objective.targets(held_out)),
        # Correlated columns then share the credit, which steadies the rankings.
        feature_fraction=0.5 if schema.width > 30 else 1.0,
        max_bin=63 if len(cases) < 10 * schema.width else 255,
        seed=seed,
    )
    return Trees.of(booster), schema.by_feature(booster.feature_importance("gain"))


def _pretrain(
    backbone: Backbone, dataset: Dataset, gains: np.ndarray, settings: ClassifierSettings, run: Run
) -> None:
    schema = dataset.schema
    for_sale = torch.tensor(np.flatnonzero(~schema.price_list.free))
    length = min(schema.most_steps, LONGEST_RANDOM_MASK)
    log_gains = torch.tensor(gains + 0.01 * gains.mean() + 1e-9).log().float()[for_sale]

    def random_orders(count: int) -> Tensor:
        # From uniform to leaning on what the trees use: among hundreds of columns, uniform masks
        # alone would rarely hold the few that matter.
        noise = -torch.empty(count, len(for_sale)).exponential_().log()
        keys = noise + 1.5 * torch.rand(count, 1) * log_gains
        return for_sale[keys.topk(length).indices].to(run.device)

    feeder = Feeder(schema, dataset.train, run.device)
    held_out = Feeder(schema, dataset.validation.sample(MAX_VALIDATION_CASES, run.seed), run.device)
    held_out_values = held_out.values(torch.arange(len(held_out)))
    held_out_orders = random_orders(len(held_out))

    def epoch_losses(_: int) -> Iterator[Losses]:
        for rows in shuffled_batches(len(feeder), settings.tables.batch_size):
            values, labels = feeder.values(rows), feeder.labels[rows]
            shares = (torch.arange(STEPS_PER_CASE) + torch.rand(len(rows), 1)) / STEPS_PER_CASE
            steps = (shares * (length + 1)).long().to(run.device)
            logits = backbone.head(backbone.embed_prefixes(values, random_orders(len(rows)), steps))
            loss = predictor_loss(schema, logits, labels)
            yield {"predictor_loss": loss, "prior_loss": backbone.prior_loss()}

    def validate() -> float:
        return float(backbone.prefix_loss(held_out_values, held_out_orders, held_out.labels))

    train("classifier", backbone, settings.tables, run, len(feeder), epoch_losses, validate)
