"""Training EDDI: a partial VAE of the columns, and a classifier, both on random masks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.rivals.eddi.levels import NO_LEVEL, Levels
from afa.methods.rivals.eddi.selector import Eddi
from afa.methods.rivals.pair import PairEncoding
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.states import EncodedCases, States
from afa.methods.rivals.torch_pair import Capacity, TorchPair, log_losses
from afa.methods.rivals.training import train_pair
from afa.models.backbone import weights_of
from afa.models.layers import Weights
from afa.models.training import Losses, Run

LATENT = 16
DRAWS = 4  # fixed, and each with its opposite, so that a saved policy is deterministic
EXCLUDED = -1e4


class TorchEddi(TorchPair):
    saved_as = Eddi

    def build_selector(self, capacity: Capacity) -> nn.Sequential:
        """The encoder, which gives the latent's mean and the log of its spread."""
        cases = self.train_cases
        self.levels = Levels.fit(self.encoding, cases.terms.numpy(), ~np.isnan(cases.cases.values))
        self.decoder = Capacity(capacity.width, 0).mlp(LATENT, self.levels.used.size)
        self._unused = torch.tensor(~self.levels.used) * EXCLUDED
        self._draws = torch.randn(DRAWS, LATENT).numpy()
        return capacity.mlp(self.input_count, 2 * LATENT)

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
        terms = np.flatnonzero(np.isin(PairEncoding(whole, self.scaling).columns, kept))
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


def train_eddi(dataset: Dataset, settings: RivalSettings, run: Run) -> Method:
    return train_pair(TorchEddi, dataset, settings, run)
