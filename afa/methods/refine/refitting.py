"""Fits the refined predictor to the masks that the candidate selectors make."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from afa.core.dataset import Cases
from afa.core.sections import Schedule
from afa.core.state import Predictor, Selector
from afa.methods.refine.ensemble import CrossFittedPool, MaskedTrees, Pool
from afa.methods.refine.pooling import fit_pool
from afa.methods.refine.rollouts import Rollouts
from afa.models.backbone import prefix_loss
from afa.models.masked_network import MaskedNetwork
from afa.models.scaling import category_counts
from afa.models.tables.trees import Trees, boost
from afa.models.training import Losses, Run, shuffled_batches, train

TREE_ROWS = 150_000
TREE_COLUMNS = 100
MAX_ROUNDS = 250
CASES_PER_LEAF = 25
# Network; plain, additive and stacked trees; forest; Gaussian.
DEFAULT_WEIGHTS = [0.3, 0.125, 0.125, 0.3, 0.075, 0.075]


def refit_predictor(
    backbone: MaskedNetwork,
    models: list[Predictor],
    rollouts: Rollouts,
    selector: Selector,
    validation: Cases,
    schedule: Schedule,
    run: Run,
) -> tuple[Pool, CrossFittedPool]:
    """`rollouts` hold `models`' out-of-fold predictions; `selector` makes validation masks."""
    schema = rollouts.schema
    held_out = Rollouts.run(schema, selector, models, validation)
    network = _refit_network(backbone, rollouts, held_out, schedule, run)
    members: list[Predictor] = [
        network,
        *_fit_trees(models, rollouts, held_out, run.seed),
        *models,
    ]
    return fit_pool(members, DEFAULT_WEIGHTS, Rollouts.run(schema, selector, members, validation))


def _refit_network(
    backbone: MaskedNetwork, rollouts: Rollouts, held_out: Rollouts, schedule: Schedule, run: Run
) -> MaskedNetwork:
    network = backbone.trainable().to(run.device)

    def tensors(source: Rollouts) -> list[torch.Tensor]:
        arrays = source.cases.values, source.trace.order, source.cases.labels
        return [torch.as_tensor(array, device=run.device) for array in arrays]

    training, checking = tensors(rollouts), tensors(held_out)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for rows in shuffled_batches(len(rollouts.cases), schedule.batch_size):
            loss = prefix_loss(network, *(tensor[rows] for tensor in training))
            yield {"predictor_loss": loss, "prior_loss": network.prior_loss()}

    def validate() -> float:
        return float(prefix_loss(network, *checking))

    train("refine", network, schedule, run, len(rollouts.cases), epoch_losses, validate)
    return network.runnable()


def _fit_trees(
    models: list[Predictor], rollouts: Rollouts, held_out: Rollouts, seed: int
) -> list[MaskedTrees]:
    """Plain trees find interactions, stumps thresholds; stacked ones correct `models`."""
    schema, classes = rollouts.schema, len(rollouts.schema.classes)
    bought = np.bincount(rollouts.trace.order.ravel() + 1, minlength=len(schema.features) + 1)[1:]
    uses = np.where(schema.price_list.free, len(rollouts.cases), bought)[schema.owners]
    columns = np.sort(np.argsort(-uses, kind="stable")[:TREE_COLUMNS])
    categorical = category_counts(schema)[columns] > 0

    random = np.random.default_rng(seed)
    count = int(np.clip(TREE_ROWS // len(rollouts.cases), 1, 3))
    rows, held_rows = (
        rollouts.snapshots(columns, count, random),
        held_out.snapshots(columns, 6, random),
    )
    # A case gives many rows, which must not count as that many independent cases.
    repeats = len(rows[2]) / len(np.unique(rollouts.cases.ids))
    # What trees can learn is limited by the cases outside the commonest class.
    uncommon = np.bincount(rows[2]) / repeats
    leaves = int((uncommon.sum() - uncommon.max()) / CASES_PER_LEAF)
    settings = {
        "learning_rate": 0.1,
        "num_leaves": int(np.clip(leaves, 4, 24 if classes == 2 else 12)),
        "min_data_in_leaf": int(3 * repeats),
        "lambda_l2": 2 * repeats,
        "seed": seed,
    }

    def fit(stacked_on: list[Predictor], **more: float) -> MaskedTrees:
        def inputs(snapshots: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
            return np.hstack(snapshots[: 2 if stacked_on else 1]), snapshots[2]

        chosen: dict[str, Any] = settings | more
        booster = boost(inputs(rows), classes, categorical, MAX_ROUNDS, inputs(held_rows), **chosen)
        return MaskedTrees(columns, stacked_on, Trees.of(booster))

    share = 0.4 if len(columns) > 30 else 1.0
    wide_leaves = min(20 * repeats, len(rows[2]) / 20)
    return [
        fit([], feature_fraction=share),
        fit(
            [],
            feature_fraction=share,
            num_leaves=2,
            learning_rate=0.3,
            min_data_in_leaf=int(wide_leaves),
            max_bin=63,
        ),
        fit(models, feature_fraction=0.4, extra_trees=True, max_bin=63),
    ]
