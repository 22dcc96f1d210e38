"""The oracle: which set of features would lower the loss most for cases that look like this one."""

import torch
from torch import Tensor
from torch.nn import functional as F

from afa.methods.rivals.states import EncodedCases, States
from afa.methods.rivals.torch_pair import TorchPair

NEIGHBOURS = 12
MAX_SEARCHED = 2000  # cases, drawn anew for each search
SET_SIZES = (2, 2, 2, 2, 3, 3, 4, 5)  # of the random sets that are tried beside each single feature
TIE_BREAK = 1e-3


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
    terms, shown = cases.terms[searched], states.mask[:, pair.encoding.owners].float()
    # Squared distances, less the state's own square: [states, searched]
    distances = shown @ terms.square().T - 2 * (shown * states.terms) @ terms.T
    distances += torch.rand(len(states), 1).sub(torch.rand(len(searched))).abs_() * TIE_BREAK
    distances.masked_fill_(states.rows[:, None] == searched, torch.inf)
    count = max(1, min(NEIGHBOURS, len(searched) - 1))
    return searched[distances.topk(count, largest=False, sorted=False).indices]
