"""Classification with costly features by deep Q-learning (after Janisch et al., AAAI 2019).

Double Q-learning, with a dueling head and a slow target network. A purchase's reward is the fall in
the classifier's loss. So that one policy serves every budget, an episode may end at any time, the
likelier the more is spent: a price acts as a discount.
"""

import copy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from afa.models.training import Losses
from afa.selectors.rivals.learner import Capacity, Mlp, TorchPair, log_losses, train_pair
from afa.selectors.rivals.saved import Dqn
from afa.selectors.rivals.states import EncodedCases, States

HORIZON = 0.3  # the share of the budget over which rewards are discounted by 1/e
TARGET_RATE = 0.05
# Of the features that are tried in each state, the best by the estimates; the others are random.
LEADERS, TRIED = 1, 4


class TorchDqn(TorchPair):
    saved_as = Dqn
    explores = 0.5, 0.03

    def build_selector(self, capacity: Capacity) -> Mlp:
        """Its last output is the state's value."""
        selector = Mlp(self.input_count, self.feature_count + 1, capacity)
        for parameter in selector.get_submodule("6").parameters():
            nn.init.zeros_(parameter)
        self.target = copy.deepcopy(selector).requires_grad_(False)
        return selector

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        inputs = self.masked(states.terms, states.mask)
        values = _action_values(self.selector, inputs)  # [states, features]
        with torch.no_grad():
            for name, slow in self.target.named_parameters():
                slow.lerp_(self.selector.get_parameter(name), TARGET_RATE)
            tried = states.candidates(values, LEADERS, TRIED)  # [states, tried]
            rows = states.rows.repeat_interleave(tried.shape[1])
            after = cases.states(rows, states.masks_after(tried).flatten(0, 1))
            after = replace(after, terms=states.terms.repeat_interleave(tried.shape[1], dim=0))
            before = log_losses(self.classifier(inputs), states.labels)
            returns = before[:, None] + self._worth(after).view_as(tried)
            targets = returns * (-states.costs.gather(1, tried) / HORIZON).exp()
        errors = (values.gather(1, tried) - targets).square()
        return {
            "predictor_loss": log_losses(self.classifier(inputs), states.labels).mean(),
            "value_loss": states.mean_on_offer(errors, tried),
        }

    def _worth(self, states: States) -> Tensor:
        """What is still to be gained in each, less the loss that it stands at: [states]."""
        inputs = self.masked(states.terms, states.mask)
        advantages = self.selector(inputs)[:, :-1].masked_fill(~states.on_offer, -torch.inf)
        best = advantages.max(dim=1, keepdim=True).indices
        to_come = _action_values(self.target, inputs) * states.on_offer
        return to_come.gather(1, best)[:, 0] - log_losses(self.classifier(inputs), states.labels)


def _action_values(network: nn.Module, inputs: Tensor) -> Tensor:  # [states, features]
    outputs: Tensor = network(inputs)
    advantages, value = outputs[:, :-1], outputs[:, -1:]
    return advantages + (value - advantages.mean(dim=1, keepdim=True))


train_dqn = partial(train_pair, TorchDqn)
