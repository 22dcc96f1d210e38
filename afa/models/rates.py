"""Layers that must learn more slowly than their schedule says, such as pretrained ones."""

import math
from typing import Any

from torch import nn

from afa.core.sections import Schedule


def limit_rate(layers: nn.Module, highest: float) -> None:
    vars(layers)["highest_rate"] = highest


def parameter_groups(network: nn.Module, schedule: Schedule) -> list[dict[str, Any]]:
    """For an optimizer. Each group's `share` is that of the schedule's rate which it gets."""
    shares = dict.fromkeys(network.parameters(), 1.0)
    for layers in network.modules():
        if (highest := vars(layers).get("highest_rate", math.inf)) < schedule.learning_rate:
            shares |= dict.fromkeys(layers.parameters(), highest / schedule.learning_rate)
    return [
        {"params": [weights for weights in shares if shares[weights] == share], "share": share}
        for share in sorted(set(shares.values()), reverse=True)
    ]
