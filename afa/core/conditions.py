"""Features that only some cases may have. A condition is data, and is never run as code."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq, ge, gt, le, lt, ne
from typing import Literal

import numpy as np

from afa.core.layouts import Column

Operator = Literal["<", "<=", "=", "!=", ">=", ">"]
_COMPARE = {"<": lt, "<=": le, "=": eq, "!=": ne, ">=": ge, ">": gt}


@dataclass(frozen=True)
class Comparison:
    column: str
    operator: Operator
    value: float  # as the column stores it

    def holds(self, values: np.ndarray) -> np.ndarray:
        """[cases] → [cases]. It does not hold of an unknown value, whatever the operator."""
        holds: np.ndarray = _COMPARE[self.operator](values, np.float32(self.value))
        return holds & ~np.isnan(values)


@dataclass(frozen=True)
class Condition:
    """A price list's `only_if`: all the comparisons of any one alternative must hold."""

    feature: str
    text: str  # as the user wrote it
    alternatives: tuple[tuple[Comparison, ...], ...]

    @property
    def columns(self) -> set[str]:
        return {one.column for alternative in self.alternatives for one in alternative}

    def holds(
        self, known: np.ndarray, columns: Sequence[Column], to_come: np.ndarray | None = None
    ) -> np.ndarray:
        """[cases, width] → [cases]. Or whether it may yet hold, with the values `to_come`."""
        slots = {column.name: slot for slot, column in enumerate(columns)}

        def passes(one: Comparison) -> np.ndarray:
            slot = slots[one.column]
            return one.holds(known[:, slot]) | (False if to_come is None else to_come[:, slot])

        each = [np.all(list(map(passes, ones)), axis=0) for ones in self.alternatives]
        return np.asarray(np.any(each, axis=0))
