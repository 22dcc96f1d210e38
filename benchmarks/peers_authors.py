"""Drives the authors' own GDFS and DIME, from checkouts outside this project.

Networks, rates and patience are those of their experiments on tables. They buy as many features
as the budget allows, learn from the training rows, and keep the checkpoint that is best on the
validation rows. Their scripts only centre the columns, which handicaps them where units differ:
such tables are also scaled here.
"""

import copy
import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader, TensorDataset

from afa.core.dataset import Cases, Dataset

WIDTH, DROPOUT, RATE, PATIENCE, BATCH = 128, 0.3, 1e-3, 5, 128
UNEVEN_SPREADS = 10  # the widest column's over the narrowest's

Beliefs = Callable[[Cases], np.ndarray]  # → probabilities [cases, budgets, classes]


def import_from(checkout: Path, package: str) -> ModuleType:
    with patch.object(sys, "path", [str(checkout), *sys.path]):
        return importlib.import_module(package)


def fit_gdfs(code: ModuleType, dataset: Dataset) -> Beliefs:
    table, loss = _Table(dataset), nn.CrossEntropyLoss()
    masking = code.MaskLayer(append=True)
    # Over hundreds of features, rounding alone fails torch's check that chances sum to one.
    torch.distributions.Distribution.set_default_validate_args(False)
    with _plateau_of_older_torch():
        pretraining = code.MaskingPretrainer(table.predictor, masking)
        pretraining.fit(*table.loaders, RATE, 100, loss, patience=PATIENCE, verbose=False)
        model = code.GreedyDynamicSelection(table.selector, table.predictor, masking)
        model.fit(*table.loaders, RATE, 250, table.steps, loss, patience=PATIENCE, verbose=False)
    return lambda cases: table.beliefs(cases, masking)


def fit_dime(code: ModuleType, dataset: Dataset) -> Beliefs:
    """Their code needs pytorch-lightning 1.x."""
    lightning = importlib.import_module("pytorch_lightning")
    table, loss = _Table(dataset), nn.CrossEntropyLoss()
    masking = code.MaskLayer(append=True, mask_size=dataset.schema.width)
    checkpoints: dict[float, dict[str, Tensor]] = {}

    def keep_if_best(trainer: Any, module: nn.Module) -> None:
        held_out = float(trainer.callback_metrics["Loss Val/Mean"])
        if all(held_out < other for other in checkpoints):
            checkpoints[held_out] = copy.deepcopy(module.state_dict())

    def fit(module: nn.Module, epochs: int, *callbacks: Any) -> None:
        lightning.Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            num_sanity_val_steps=0,
            callbacks=list(callbacks),
            logger=lightning.loggers.logger.DummyLogger(),
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module, *table.loaders)

    with _plateau_of_older_torch():
        fit(code.MaskingPretrainer(table.predictor, masking, RATE, loss, loss), 200)
        model = code.CMIEstimator(
            table.selector,
            table.predictor,
            masking,
            lr=RATE,
            min_lr=1e-6,
            max_features=table.steps,
            eps=0.1,
            loss_fn=nn.CrossEntropyLoss(reduction="none"),
            val_loss_fn=loss,
            eps_steps=10,
            patience=PATIENCE,
            cmi_scaling="positive",
        )
        fit(model, 100, lightning.callbacks.LambdaCallback(on_validation_end=keep_if_best))
    model.load_state_dict(checkpoints[min(checkpoints)])
    return lambda cases: table.beliefs(cases, masking)


class _Table:
    """A data set as both take it, with their two networks."""

    def __init__(self, dataset: Dataset) -> None:
        schema = dataset.schema
        if schema.priced or np.isnan(dataset.development.values).any():
            raise ValueError("the authors' code is run on full tables without prices")
        self.steps, self._means = schema.most_steps, dataset.train.values.mean(axis=0)
        spreads = dataset.train.values.std(axis=0).clip(min=1e-3)
        self._spreads = spreads if spreads.max() > UNEVEN_SPREADS * spreads.min() else 1
        self.predictor = _network(2 * schema.width, len(schema.classes))
        self.selector = _network(2 * schema.width, schema.width)
        self.loaders = (
            DataLoader(self._labelled(dataset.train), BATCH, shuffle=True, drop_last=True),
            DataLoader(self._labelled(dataset.validation), 1024),
        )

    @torch.no_grad()
    def beliefs(self, cases: Cases, masking: nn.Module) -> np.ndarray:
        """At equal prices, both buy the highest of the selector's outputs."""
        values, after_each = self._labelled(cases).tensors[0], []
        mask = torch.zeros_like(values)
        for _ in range(self.steps):
            scores = self.selector.eval()(masking(values, mask)).masked_fill(mask > 0, -torch.inf)
            mask = mask.scatter(1, scores.argmax(dim=1, keepdim=True), 1.0)
            after_each.append(self.predictor.eval()(masking(values, mask)).softmax(dim=1))
        return torch.stack(after_each, dim=1).numpy()

    def _labelled(self, cases: Cases) -> TensorDataset:
        values = (cases.values - self._means) / self._spreads
        return TensorDataset(torch.tensor(values), torch.tensor(cases.labels))


def _network(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size in (inputs, WIDTH):
        layers += [nn.Linear(size, WIDTH), nn.ReLU(), nn.Dropout(DROPOUT)]
    return nn.Sequential(*layers, nn.Linear(WIDTH, outputs))


def _plateau_of_older_torch() -> AbstractContextManager[Any]:
    """Both pass `verbose`, which torch no longer takes."""
    start = ReduceLROnPlateau.__init__

    def without_verbose(*arguments: Any, verbose: bool = False, **named: Any) -> None:
        start(*arguments, **named)

    return patch.object(ReduceLROnPlateau, "__init__", without_verbose)
