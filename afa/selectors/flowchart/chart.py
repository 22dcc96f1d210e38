"""The flowchart, as it is saved with a policy. It holds thresholds and counts, and no case."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from afa.core.parts import Part
from afa.core.schema import Schema

MOST_BOXES = 15  # questions and decisions together: what a page holds in ordinary type
MOST_NAMED = 4  # categories on one arrow; "any other" stands for more
FEWEST_CASES = 5  # behind an arrow, so that no box tells of a single patient

# Each set of features is ordered together, once the results of the set before it are in.
Orders = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Question:
    """Which branch each value of a column takes."""

    column: int
    cuts: tuple[float, ...] | None  # the top of each range but the last; None for categories
    routes: tuple[int, ...]  # the branch of each range or category
    missing: int  # the branch of a case that has no result, or one of no known category

    def route(self, cells: np.ndarray) -> np.ndarray:
        """[cases] float32 → [cases]."""
        if self.cuts is None:
            known = (cells >= 0) & (cells < len(self.routes)) & (cells == cells.round())
            outcomes = np.where(known, cells, 0).astype(np.int64)
        else:  # in float32, or a value that equals its cut could fall on either side
            known = ~np.isnan(cells)
            outcomes = np.array(self.cuts, dtype=np.float32).searchsorted(cells)
        return np.where(known, np.array(self.routes)[outcomes], self.missing)


@dataclass(frozen=True)
class Box:
    """Place `orders` and follow the branch that `question` gives; with no question, decide."""

    decision: int = 0
    orders: Orders = ()
    question: Question | None = None
    branches: tuple["Box", ...] = ()
    cases: int = 0  # of a decision: the training cases that end here
    right: int = 0  # and those of them that it is true of
    probabilities: tuple[float, ...] = ()  # by class, of the training cases that get here
    referred: bool = False  # to a clinician: training shows no way, so `decision` is the safe one

    def boxes(self) -> Iterator["Box"]:
        yield self
        for branch in self.branches:
            yield from branch.boxes()

    @property
    def otherwise(self) -> "Box | None":
        """The decision that only a missing result leads to. It is a line in this box."""
        if self.question is None or self.question.missing in self.question.routes:
            return None
        end = self.branches[self.question.missing]
        return None if end.question else end

    @property
    def size(self) -> int:
        return sum(box.otherwise is None for box in self.boxes())

    def parted(self, values: np.ndarray, rows: np.ndarray) -> list[tuple["Box", np.ndarray]]:
        """Each branch, with those of `rows` that take it. `values` is [cases, width]."""
        if self.question is None:
            return []
        taken = self.question.route(values[rows, self.question.column])
        return [(branch, rows[taken == index]) for index, branch in enumerate(self.branches)]

    def decide(self, values: np.ndarray) -> np.ndarray:
        """[cases, width] → [cases]."""
        decisions = np.empty(len(values), dtype=np.int64)
        waiting = [(self, np.arange(len(values)))]
        while waiting:
            box, rows = waiting.pop()
            decisions[rows] = box.decision
            waiting += box.parted(values, rows)
        return decisions


Span = tuple[float, float, float]  # a mean, and the ends of its 95% interval


@dataclass(frozen=True)
class Figure:
    protocol: Span
    policy: Span
    difference: Span  # the protocol's less the policy's, case by case


@dataclass(frozen=True)
class Comparison:
    """The protocol and its policy on the same test cases."""

    cases: int
    figures: dict[str, Figure]  # spend, error, and where they apply: sensitivity, specificity, cost
    remark: str | None = None  # on results that were filled in


@dataclass(frozen=True)
class Protocol(Part, kind="protocol"):
    chart: Box
    cases: int  # how many it was made from
    tested: Comparison | None = None

    def export(self) -> dict[str, Any]:
        return TypeAdapter(Protocol).dump_python(self, mode="json")

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        return TypeAdapter(cls).validate_python(stored)
