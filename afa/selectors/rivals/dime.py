"""DIME: discriminative mutual information estimation (Gadgil et al., ICLR 2024).

A network regresses the fall in the classifier's loss that each feature brings, and the policy
buys the best gain per price.
"""

from functools import partial

import torch
from torch import nn

from afa.models.training import Losses
from afa.selectors.rivals.learner import Capacity, Mlp, TorchPair, log_losses, train_pair
from afa.selectors.rivals.saved import Dime
from afa.selectors.rivals.states import EncodedCases, States

EXPLORATION = (0.3, 0.1, 0.03)
# Of the features that are tried in each state, the best by the estimates; the others are random.
LEADERS, TRIED = 2, 6
# Few features remove over a twentieth of the entropy. From a half, the untried would lead for long.
FIRST_LOGIT = -3.0


class TorchDime(TorchPair):
    saved_as = Dime
    phases = len(EXPLORATION)

    def build_selector(self, capacity: Capacity) -> Mlp:
        selector = super().build_selector(capacity)
        nn.init.constant_(selector.get_parameter("6.bias"), FIRST_LOGIT)
        return selector

    def exploration(self) -> float:
        return EXPLORATION[self.phase]

    def losses(self, states: States, cases: EncodedCases) -> Losses:
        inputs, labels = self.masked(states.terms, states.mask), states.labels
        shares = self.selector(inputs).sigmoid()  # [states, features]: of the class's entropy
        with torch.no_grad():
            before = self.classifier(inputs)
            entropy = torch.special.entr(before.softmax(dim=1)).sum(dim=1, keepdim=True)
            tried = states.candidates(shares / states.costs, LEADERS, TRIED)  # [states, tried]
            masks = states.masks_after(tried)
            after = self.case_losses(states.terms[:, None], labels[:, None], masks)
            falls = log_losses(before, labels)[:, None] - after
        errors = (shares.gather(1, tried) * entropy - falls).square()
        return {
            "predictor_loss": log_losses(self.classifier(inputs), labels).mean(),
            "gain_loss": states.mean_on_offer(errors, tried),
        }


train_dime = partial(train_pair, TorchDime)
