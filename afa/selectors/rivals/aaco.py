"""AACO: the approximate acquisition conditioned oracle (Valancius et al., ICML 2024).

The oracle finds the set of features that would lower the loss most for cases that look like this
one. A network clones its choices, in the states that it reaches itself.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from afa.models.training import Losses
from afa.selectors.rivals.learner import EXCLUDED, Capacity, Mlp, TorchPair, train_pair
from afa.selectors.rivals.saved import Aaco
from afa.selectors.rivals.states import EncodedCases, States

# Of the features that the oracle searches in each state, the clone's best; the others are random.
LEADERS, SEARCHED = 3, 8
ADVISED, UPDATES_PER_SEARCH = 40, 4  # the states of one search, and how often there is one
REMEMBERED = 8192

NEIGHBOURS = 12
MAX_SEARCHED = 2000  # cases, drawn anew for each search
SET_SIZES = (2, 2, 2, 2, 3, 3, 4, 5)  # of the random sets that are tried beside each single feature
TIE_BREAK = 1e-3


class _Advice(nn.Module):
    """The oracle's latest choices. They are dear, so each is learned from many times."""

    def __init__(self, inputs: int, features: int) -> None:
        super().__init__()
        # As buffers, they are part of a checkpoint.
        self.count: Tensor = nn.Buffer(torch.tensor(0))
        self.inputs = nn.Buffer(torch.zeros(REMEMBERED, inputs))
        self.searched = nn.Buffer(torch.zeros(REMEMBERED, features, dtype=torch.bool))
        self.choices = nn.Buffer(torch.zeros(REMEMBERED, dtype=torch.long))
        self.gains = nn.Buffer(torch.zeros(REMEMBERED))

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
    explores = 0.3, 0.03

    def build_selector(self, capacity: Capacity) -> Mlp:
        self.advice = _Advice(self.input_count, self.feature_count)
        return super().build_selector(capacity)

    def batches(self, cases: EncodedCases, size: int, updates: int) -> Iterator[States]:
        for update, states in enumerate(super().batches(cases, size, updates)):
            if update % UPDATES_PER_SEARCH == 0:
                self._ask_oracle(cases.states(states.rows[:ADVISED], states.mask[:ADVISED]), cases)
            yield states

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        return {
            "predictor_loss": self.case_losses(states.terms, states.labels, states.mask).mean(),
            "cloning_loss": self.advice.cloning_loss(self.selector, len(states.rows)),
        }

    @torch.no_grad()
    def _ask_oracle(self, states: States, cases: EncodedCases) -> None:
        inputs = self.masked(states.terms, states.mask)
        candidates = states.candidates(self.selector(inputs), LEADERS, SEARCHED)
        first, gains = advise(self, states, cases, candidates)
        searched = torch.zeros_like(states.mask).scatter_(1, candidates, True) & states.on_offer
        self.advice.add(inputs, searched, candidates.gather(1, first[:, None])[:, 0], gains)


train_aaco = partial(train_pair, TorchAaco)


def advise(
    pair: TorchPair, states: States, cases: EncodedCases, candidates: Tensor
) -> tuple[Tensor, Tensor]:
    """Which of `candidates` [states, count] to buy, and its set's gain per price: [states] each.

    The set is the one with the best gain per price, and its best single feature goes first.
    """
    count = candidates.shape[1]
    ranks = torch.rand(len(SET_SIZES), count).argsort(dim=1)
    drawn = ranks < torch.tensor(SET_SIZES)[:, None]
    members = torch.cat([torch.eye(count), drawn])  # [sets, count]
    one_hot = F.one_hot(candidates, pair.feature_count).float()
    added = members @ one_hot > 0  # [states, sets, features]
    masks = torch.cat([states.mask[:, None], states.mask[:, None] | added], dim=1)
    near = neighbours(pair, states, cases)  # [states, neighbours]
    had = (cases.available[near] | states.mask[:, None])[:, None] & masks[:, :, None]
    losses = pair.case_losses(cases.terms[near][:, None], cases.labels[near][:, None], had)
    losses = losses.mean(dim=2)  # [states, 1 + sets]
    spent = torch.from_numpy(pair.schema.price_list.totals(masks.numpy())) / cases.budget
    possible = (spent[:, 1:] <= 1) & ~(added & ~states.on_offer[:, None]).any(dim=2)
    worth = (losses[:, :1] - losses[:, 1:]) / (spent[:, 1:] - spent[:, :1])
    worth = worth.masked_fill(~possible, -torch.inf)  # [states, sets]
    best = worth.max(dim=1)
    first = worth[:, :count].masked_fill(members[best.indices] == 0, -torch.inf).argmax(dim=1)
    return first, best.values.clamp(min=0)


def neighbours(pair: TorchPair, states: States, cases: EncodedCases) -> Tensor:
    """The other cases that are nearest in what each state knows: [states, neighbours]."""
    searched = torch.randperm(len(cases))[:MAX_SEARCHED]
    terms, shown = cases.terms[searched], pair.term_mask(states.mask.float())
    # Squared distances, less the state's own square: [states, searched]
    distances = shown @ terms.square().T - 2 * (shown * states.terms) @ terms.T
    distances += torch.rand(len(states.rows), 1).sub(torch.rand(len(searched))).abs_() * TIE_BREAK
    distances.masked_fill_(states.rows[:, None] == searched, torch.inf)
    count = max(1, min(NEIGHBOURS, len(searched) - 1))
    return searched[distances.topk(count, largest=False, sorted=False).indices]
