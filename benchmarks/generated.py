"""Generated tables for which it is known whether adapting can help."""

from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.splits.splitting import split_by_class

COLUMNS = 6


@dataclass(frozen=True)
class Problem:
    """`noise` says nothing; `additive` signs add up; in `gated`, x0 says which of three counts."""

    kind: str
    seed: int
    schema: Schema
    strengths: np.ndarray  # [columns]

    def cases(self, count: int, random: np.random.Generator) -> Cases:
        labels = (random.random(count) < 0.4).astype(np.int64)
        values = random.normal(size=(count, COLUMNS))
        if self.kind == "additive":
            values += labels[:, None] * self.strengths
        if self.kind == "gated":
            gate = values[:, 0] = random.integers(3, size=count)
            values[np.arange(count), 1 + gate] += (2 * labels - 1) * (1 + self.strengths[gate] / 2)
        return Cases(np.arange(count), values.astype(np.float32), labels)

    def dataset(self, rows: int) -> Dataset:
        cases = self.cases(rows, np.random.default_rng([self.seed, 0]))
        splits = split_by_class(cases.labels, self.seed)
        return Dataset(self.schema, *(cases[splits == split] for split in range(3)))


def problem(kind: str, seed: int) -> Problem:
    """By turns with no prices, with prices, and with prices and penalties."""
    random = np.random.default_rng(seed)
    priced, penalties = seed % 3 > 0, ((0.0, 150.0), (300.0, 0.0)) if seed % 3 == 2 else None
    prices = random.integers(10, 30, COLUMNS) if priced else np.ones(COLUMNS)
    columns = [Column(f"x{index}") for index in range(COLUMNS)]
    if kind == "gated":
        prices[0], columns[0] = 1, Column("x0", "categorical", ("a", "b", "c"))
    features = tuple(
        Feature(c.name, (c.name,), float(p)) for c, p in zip(columns, prices, strict=True)
    )
    schema = Schema("y", (0, 1), features, float(prices.sum()), priced, penalties, tuple(columns))
    return Problem(kind, seed, schema, random.uniform(0.3, 1.3, COLUMNS))
