"""What a tree does on cases that it was not fitted to."""

from dataclasses import dataclass

import numpy as np

from afa.budgeted.estimates import Estimate, from_cases
from afa.budgeted.trees.exact_tree import as_method
from afa.budgeted.trees.table_tree import TableTree
from afa.core.dataset import Cases


@dataclass(frozen=True)
class Results:
    probabilities: np.ndarray  # [cases, classes]
    prices: np.ndarray  # [cases], in money
    errors: np.ndarray  # [cases]: 1 for a wrong decision
    penalties: np.ndarray  # [cases]

    @staticmethod
    def join(parts: list["Results"]) -> "Results":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Results(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Expectation:
    """For one new case, as `cases` held-out cases suggest."""

    error: Estimate
    penalty: Estimate
    cases: int


def results_on(tree: TableTree, cases: Cases) -> Results:
    """Through the acquisition loop, so that missing values count as they will in use."""
    trace, penalties = as_method(tree).run(cases), tree.problem.penalties
    probabilities = trace.probabilities[:, -1].astype(np.float64)
    decisions = (probabilities @ penalties).argmin(axis=1)
    errors = (decisions != cases.labels).astype(np.float64)
    return Results(probabilities, trace.spent[:, -1], errors, penalties[cases.labels, decisions])


def expectation(
    results: Results,
    groups: np.ndarray | None,
    penalties: np.ndarray,
    optimism: tuple[float, float] = (0.0, 0.0),  # of the error and of the penalty
) -> Expectation:
    return Expectation(
        from_cases(results.errors, groups, 1.0, optimism[0]),
        from_cases(results.penalties, groups, float(penalties.max()), optimism[1]),
        len(results.errors),
    )
