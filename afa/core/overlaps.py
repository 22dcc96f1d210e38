"""Features that share columns, such as creatinine alone and in two panels."""

from collections.abc import Callable

import numpy as np

from afa.core.prices import PriceList


class Overlaps:
    """A `mask` is [..., features], and `columns` are [..., width]."""

    def __init__(self, slots: np.ndarray, width: int, prices: PriceList) -> None:
        self._prices, self.holds = prices, np.zeros((len(slots), width), dtype=np.float32)
        np.put_along_axis(self.holds, slots, 1, axis=1)
        self.shared = self.touching(self.holds.sum(axis=0) > 1)  # [features]
        by_price = np.argsort(prices.prices + prices.fees, kind="stable")
        self._by_price: list[int] = by_price[self.shared[by_price]].tolist()

    def columns(self, mask: np.ndarray) -> np.ndarray:
        return np.asarray(mask @ self.holds > 0)

    def touching(self, columns: np.ndarray) -> np.ndarray:
        """The features that bring any of them."""
        return np.asarray(columns @ self.holds.T > 0)

    def within(self, columns: np.ndarray) -> np.ndarray:
        """The features that bring nothing else."""
        return ~self.touching(~columns)

    def cheapest(
        self,
        mask: np.ndarray,
        needed: np.ndarray,
        allowed: np.ndarray,
        price_of: Callable[[np.ndarray], np.ndarray] | None = None,  # if some fees are paid
    ) -> np.ndarray:
        """A mask that brings the `needed` columns as `mask` does, for no more money.

        A local search: each `allowed` feature is tried in place of all that it makes needless.
        """
        best, allowed = self._pruned(mask, needed), allowed & self.touching(needed)
        price_of = price_of or self._prices.totals
        for feature in self._by_price:
            tried = best.copy()
            tried[..., feature] |= allowed[..., feature]
            if (tried != best).any():
                tried = self._pruned(tried, needed, kept=feature)
                best = np.where((price_of(tried) < price_of(best))[..., None], tried, best)
        return best

    def _pruned(self, mask: np.ndarray, needed: np.ndarray, kept: int | None = None) -> np.ndarray:
        """Without the features, the dearest first, that bring nothing needed beside the others."""
        mask, counts = mask.copy(), mask @ self.holds
        for feature in reversed(self._by_price):
            if feature != kept and mask[..., feature].any():
                own = self.holds[feature] > 0
                spare = ((counts[..., own] > 1) | ~needed[..., own]).all(axis=-1)
                counts[..., own] -= (spare & mask[..., feature])[..., None]
                mask[..., feature] &= ~spare
        return mask
