"""Image networks are saved and run as the torch modules that they are trained as."""

from typing import Any, Self

import torch
from torch import nn

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.models.backbone import load_weights, weights_of


class StoredNetwork(nn.Module, Part):
    """It is rebuilt as `cls(schema, **config)` and given its weights."""

    def __init__(self, schema: Schema, **config: Any) -> None:
        super().__init__()
        self.schema, self.config = schema, config

    def export(self) -> dict[str, Any]:
        # A network given to the constructor is a part of its own, with its own weights.
        held = tuple(f"{name}." for name, value in self.config.items() if isinstance(value, Part))
        return {"config": self.config, "weights": weights_of(self, held)}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
            network = cls(schema, **stored["config"])
        load_weights(network, stored["weights"])
        return network.eval()


def move_networks(held: object, device: torch.device) -> None:
    """Those in a part, or in a list or dict of parts. They are loaded onto the CPU."""
    if isinstance(held, StoredNetwork):
        held.to(device)
    elif isinstance(held, Part):
        move_networks(vars(held), device)
    elif isinstance(held, dict | list):
        for value in held.values() if isinstance(held, dict) else held:
            move_networks(value, device)
