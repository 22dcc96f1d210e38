"""Training AACO: a network clones the oracle's choices, in the states that it reaches itself."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.rivals.aaco.oracle import advise
from afa.methods.rivals.aaco.selector import Aaco
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.states import EncodedCases, States
from afa.methods.rivals.torch_pair import Capacity, TorchPair
from afa.methods.rivals.training import train_pair
from afa.models.training import Losses, Run

# Of the features that the oracle searches in each state, the clone's best; the others are random.
LEADERS, SEARCHED = 3, 8
ADVISED, UPDATES_PER_SEARCH = 40, 4  # the states of one search, and how often there is one
REMEMBERED = 8192
FIRST_EXPLORATION, LAST_EXPLORATION = 0.3, 0.03
EXCLUDED = -1e4


class _Advice(nn.Module):
    """The oracle's latest choices. They are dear, so each is learned from many times."""

    count: Tensor
    inputs: Tensor  # [REMEMBERED, terms + features]
    searched: Tensor  # [REMEMBERED, features]
    choices: Tensor  # [REMEMBERED]
    gains: Tensor  # [REMEMBERED]

    def __init__(self, inputs: int, features: int) -> None:
        super().__init__()
        # As buffers, they are part of a checkpoint.
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("inputs", torch.zeros(REMEMBERED, inputs))
        self.register_buffer("searched", torch.zeros(REMEMBERED, features, dtype=torch.bool))
        self.register_buffer("choices", torch.zeros(REMEMBERED, dtype=torch.long))
        self.register_buffer("gains", torch.zeros(REMEMBERED))

    def add(self, inputs: Tensor, searched: Tensor, choices: Tensor, gains: Tensor) -> None:
        places = (self.count + torch.arange(len(inputs))) % REMEMBERED
        self.inputs[places], self.searched[places] = inputs, searched
        self.choices[places], self.gains[places] = choices, gains
        self.count += len(inputs)

    def cloning_loss(self, clone: nn.Module, count: int) -> Tensor:
        """A choice counts as much as it gains, or the many that hardly matter would prevail."""
        drawn = torch.randint(min(int(self.count), REMEMBERED), (count,))
        logits = clone(self.inputs[drawn]).masked_fill(~self.searched[drawn], EXCLUDED)
        losses = F.cross_entropy(logits, self.choices[drawn], reduction="none")
        weights = self.gains[drawn]
        return losses @ weights / weights.sum().clamp(min=1e-9)


class TorchAaco(TorchPair):
    saved_as = Aaco

    def build_selector(self, capacity: Capacity) -> nn.Sequential:
        self.advice = _Advice(self.input_count, self.feature_count)
        return super().build_selector(capacity)

    def exploration(self) -> float:
        fall = LAST_EXPLORATION / FIRST_EXPLORATION
        return float(FIRST_EXPLORATION * fall**self.progress)

    def batches(self, cases: EncodedCases, size: int, updates: int) -> Iterator[States]:
        for update, states in enumerate(super().batches(cases, size, updates)):
            if update % UPDATES_PER_SEARCH == 0:
                self._ask_oracle(cases.states(states.rows[:ADVISED], states.mask[:ADVISED]), cases)
            yield states

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        return {
            "predictor_loss": self.case_losses(states.terms, states.labels, states.mask).mean(),
            "cloning_loss": self.advice.cloning_loss(self.selector, len(states)),
        }

    @torch.no_grad()
    def _ask_oracle(self, states: States, cases: EncodedCases) -> None:
        inputs = self.masked(states.terms, states.mask)
        candidates = states.candidates(self.selector(inputs), LEADERS, SEARCHED)
        first, gains = advise(self, states, cases, candidates)
        searched = torch.zeros_like(states.mask).scatter_(1, candidates, True) & states.on_offer
        self.advice.add(inputs, searched, candidates.gather(1, first[:, None])[:, 0], gains)


def train_aaco(dataset: Dataset, settings: RivalSettings, run: Run) -> Method:
    return train_pair(TorchAaco, dataset, settings, run)
