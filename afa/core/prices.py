"""What can be bought, and what it costs."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from functools import cached_property
from numbers import Real

import numpy as np

# Sums are taken in whole millionths, so that no rounding error can break a cap.
UNITS_PER_MONEY = 1_000_000
MAX_MONEY = 1e9


def is_finite_number(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return False
    return isinstance(value, int) or math.isfinite(value)


def to_units(money: float) -> int:
    """Round down to whole units, after dropping float noise such as that of 0.1 + 0.7."""
    exact = Decimal(f"{float(money):.15g}") * UNITS_PER_MONEY
    return int(exact.to_integral_value(ROUND_FLOOR))


def to_unit_array(money: np.ndarray) -> np.ndarray:
    amounts, which = np.unique(money, return_inverse=True)
    return np.array([to_units(amount) for amount in amounts], dtype=np.int64)[which]


@dataclass(frozen=True)
class Feature:
    """A column, a panel of columns or an image patch.

    `group_fee` is added once, to the price of the first feature bought from `group`.
    """

    name: str
    columns: tuple[str, ...]
    price: float = 1.0
    group: str | None = None
    group_fee: float = 0.0


@dataclass(frozen=True)
class PriceList:
    """The features as arrays. Every amount is in units (see `to_units`)."""

    features: tuple[Feature, ...]

    @cached_property
    def prices(self) -> np.ndarray:  # [features]
        return np.array([to_units(f.price) for f in self.features], dtype=np.int64)

    @cached_property
    def fees(self) -> np.ndarray:  # [features]
        return np.array([to_units(f.group_fee) for f in self.features], dtype=np.int64)

    @cached_property
    def fee_groups(self) -> np.ndarray:  # [features]; a feature outside any group is its own
        first: dict[str, int] = {}
        return np.array(
            [
                index if f.group is None else first.setdefault(f.group, index)
                for index, f in enumerate(self.features)
            ],
            dtype=np.int64,
        )

    @cached_property
    def free(self) -> np.ndarray:  # [features]; known from the start
        return self.prices + self.fees == 0

    @cached_property
    def _fee_members(self) -> np.ndarray:  # [features, groups that have a fee]: 1 for a member
        in_group = self.fee_groups[:, None] == np.unique(self.fee_groups[self.fees > 0])
        return (in_group & ~self.free[:, None]).astype(np.float32)

    def _fees_paid(self, mask: np.ndarray) -> np.ndarray:  # [..., groups that have a fee]
        return mask @ self._fee_members > 0

    def costs(self, mask: np.ndarray) -> np.ndarray:
        """What each feature would cost next, with its fee if unpaid: [..., features] → the same."""
        if not self._fee_members.size:
            return np.broadcast_to(self.prices, mask.shape)
        return self.prices + self.fees * (self._fees_paid(mask) @ self._fee_members.T == 0)

    def totals(self, masks: np.ndarray) -> np.ndarray:
        """What the features in each mask cost together: [..., features] → [...]."""
        fees = (self.fees[:, None] * (self._fee_members > 0)).max(axis=0)
        return masks @ self.prices + self._fees_paid(masks) @ fees

    def total(self, mask: np.ndarray | None = None) -> int:
        """`totals` of one mask; by default of all features."""
        return int(self.totals(~self.free if mask is None else mask))

    def most_steps(self, budget: int) -> int:
        """An upper bound on the purchases that fit in `budget`."""
        return int((np.sort(self.prices[~self.free]).cumsum() <= budget).sum())
