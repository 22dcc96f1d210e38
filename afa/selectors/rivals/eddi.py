"""EDDI: efficient dynamic discovery of high-value information (Ma et al., ICML 2019).

A partial VAE of the columns and a classifier learn from random masks. The VAE says how likely each
level of a column is, and the column's information is how far its level would move the classifier.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from afa.models.backbone import weights_of
from afa.models.masked_network import Weights
from afa.models.training import Losses
from afa.selectors.rivals.learner import EXCLUDED, Capacity, Mlp, TorchPair, log_losses, train_pair
from afa.selectors.rivals.saved import Eddi, pair_terms
from afa.selectors.rivals.states import EncodedCases, States

RANGES = 4
MOST_CATEGORIES = 12
NO_LEVEL = -1

LATENT = 16
DRAWS = 4  # fixed, and each with its opposite, so that a saved policy is deterministic


@dataclass(frozen=True)
class Levels:
    """An ordered column's ranges, each at its mean; or a column's commonest categories."""

    terms: np.ndarray  # [levels, columns]: the term that a level sets
    values: np.ndarray  # [levels, columns]: what it sets it to
    used: np.ndarray  # [levels, columns]: a column may have fewer levels, but has one

    @staticmethod
    def fit(columns: np.ndarray, terms: np.ndarray, seen: np.ndarray) -> "Levels":
        """`columns` [terms] of `terms` [cases, terms]; `seen` [cases, columns] are not missing."""
        shape = MOST_CATEGORIES, seen.shape[1]
        levels = Levels(
            np.zeros(shape, np.int64), np.ones(shape, np.float32), np.zeros(shape, bool)
        )
        for column in range(seen.shape[1]):
            own = np.flatnonzero(columns == column)
            cells = terms[seen[:, column]][:, own]
            if len(own) > 1:
                own = own[np.argsort(-cells.sum(axis=0), kind="stable")[:MOST_CATEGORIES]]
            else:
                means = _range_means(cells[:, 0])
                own, levels.values[: len(means), column] = own.repeat(len(means)), means
            levels.terms[: len(own), column], levels.used[: len(own), column] = own, True
        needed = levels.used.any(axis=1)
        return Levels(levels.terms[needed], levels.values[needed], levels.used[needed])

    def nearest(self, terms: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Each cell's level: [cases, columns]. NO_LEVEL if it is missing or a rare category."""
        cells = terms[:, self.terms]  # [cases, levels, columns]
        distances = np.where(self.used, np.abs(cells - self.values), np.inf)
        is_category = (self.used & (self.terms != self.terms[0])).any(axis=0)
        rare = is_category & (distances.min(axis=1) > 0)
        return np.where(seen & ~rare, distances.argmin(axis=1), NO_LEVEL)


def _range_means(cells: np.ndarray) -> np.ndarray:
    """By Lloyd's algorithm, which unlike quantiles keeps the tail beside a common value."""
    distinct = np.unique(cells)
    if len(distinct) <= RANGES:
        return distinct if len(distinct) else np.zeros(1)
    means = np.linspace(distinct[0], distinct[-1], RANGES + 2)[1:-1]
    for _ in range(10):
        ranges = ((means[1:] + means[:-1]) / 2).searchsorted(cells)
        counts = np.bincount(ranges)
        means = np.bincount(ranges, cells)[counts > 0] / counts[counts > 0]
    return means


class TorchEddi(TorchPair):
    saved_as = Eddi

    def build_selector(self, capacity: Capacity) -> Mlp:
        """The encoder, which gives the latent's mean and the log of its spread."""
        terms, seen = self.train_cases.terms.numpy(), ~np.isnan(self.train_cases.cases.values)
        self.levels = Levels.fit(self.encoding.columns, terms, seen)
        self.decoder = Mlp(LATENT, self.levels.used.size, Capacity(capacity.units, dropout=0))
        self._unused = torch.tensor(~self.levels.used) * EXCLUDED
        self._draws = torch.randn(DRAWS, LATENT).numpy()
        return Mlp(self.input_count, 2 * LATENT, capacity)

    def batches(self, cases: EncodedCases, size: int, updates: int) -> Iterator[States]:
        for rows in torch.randint(len(cases), (updates, size)):
            yield cases.states(rows, cases.random_masks(rows))

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        """The decoder also has to give the hidden columns, which is what it will be asked for."""
        inputs = self.masked(states.terms, states.mask)
        mean, log_spread = self.selector(inputs).chunk(2, dim=1)  # [states, latent]
        log_spread = log_spread.clamp(max=0)
        spread = log_spread.exp()
        decoded = self.decoder(mean + spread * torch.randn_like(mean))
        # [states, levels, columns]
        logits = decoded.unflatten(1, self._unused.shape) + self._unused
        seen = ~np.isnan(cases.cases.values[states.rows.numpy()])
        truth = torch.from_numpy(self.levels.nearest(cases.terms[states.rows].numpy(), seen))
        misfit = F.cross_entropy(logits, truth, ignore_index=NO_LEVEL, reduction="sum")
        divergence = ((mean.square() + spread.square() - 1) / 2 - log_spread).sum()
        return {
            "predictor_loss": log_losses(self.classifier(inputs), states.labels).mean(),
            "vae_loss": (misfit + divergence) / truth.numel(),
        }

    def held_out_loss(self, cases: EncodedCases) -> float:
        """Its own losses: running the policy at every checkpoint would cost more than training."""
        return float(sum(self.losses(cases.states(*cases.checked_masks()), cases).values()))

    def saved_config(self) -> dict[str, Any]:
        whole, kept = self.shortlist.whole, self.shortlist.columns
        terms = np.flatnonzero(np.isin(pair_terms(whole, self.scaling).columns, kept))
        return super().saved_config() | {
            "draws": np.vstack([self._draws, -self._draws]),
            "terms": terms[self.levels.terms],
            "values": self.levels.values,
            "used": self.levels.used,
            "owners": whole.owners[kept],
        }

    def saved_weights(self) -> Weights:
        decoder = {f"decoder.{name}": array for name, array in weights_of(self.decoder).items()}
        return self.weights_for_all_inputs("selector", "classifier") | decoder


train_eddi = partial(train_pair, TorchEddi)
