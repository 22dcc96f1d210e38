"""The training rows, shrunk towards a naive Bayes model of them."""

from functools import cached_property

import numpy as np

from afa.budgeted.trees.distributions import MISSING, Beliefs, Distribution, Joint
from afa.budgeted.trees.lattice import Lattice, product_masses


class Blend(Distribution):
    """A state's mass is its rows' count, with the share `shrinkage` taken from naive Bayes.

    A state that fewer than `least_rows` rows show has no mass: such cases keep the decision made
    before the last purchase. So the search is no larger than that on the rows alone.
    """

    def __init__(self, cases: Joint, shrinkage: float, least_rows: int) -> None:
        self.cases, self.shrinkage, self.least_rows = cases, shrinkage, least_rows
        self.sizes, self.classes = cases.sizes, cases.classes
        self.rows, self.width = cases.rows, cases.width
        self.available = (cases.outcomes != MISSING).mean(axis=0)
        self._everyone = cases.mass(())

    def extend(self, known: np.ndarray, which: np.ndarray, items: np.ndarray) -> np.ndarray:
        counts = self.cases.extend(known, which, items)
        expected = (self._everyone * self._table[known].prod(axis=1))[which] * self._table[items]
        return self._mix(counts, expected) * (counts.sum(axis=1) >= self.least_rows)[:, None]

    def mass(self, known: tuple[int, ...]) -> np.ndarray:
        counts = self.cases.mass(known)
        expected = self._everyone * self._table[list(known)].prod(axis=0)
        return self._mix(counts, expected) * (counts.sum() >= self.least_rows or not known)

    def lattice_from(self, counted: Lattice) -> Lattice:
        """Its lattice, given that of the same rows without shrinkage."""
        expected = product_masses(counted.levels, self._everyone, self._table)
        pairs = zip(counted.levels, expected, strict=True)
        return counted.with_masses([self._mix(level.mass, masses) for level, masses in pairs])

    @cached_property
    def _table(self) -> np.ndarray:  # [items, classes]: P(available and this outcome | class)
        assert self.available is not None
        beliefs = Beliefs.tally(self.cases.outcomes, self.cases.labels, self.sizes, self.classes)
        return beliefs.model.table * self.available[self.owners, None]

    def _mix(self, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (1 - self.shrinkage) * counts + self.shrinkage * expected
