"""A flowchart beside its policy, on the same cases."""

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.evaluation.validation.intervals import bounded_mean
from afa.evaluation.validation.measure import run_policy
from afa.protocol.chart import Box, Comparison, Figure, Span
from afa.protocol.following import follow


def compare(chart: Box, policy: Method, cases: Cases) -> Comparison:
    schema, labels, cap = policy.schema, cases.labels, policy.budget
    trace, decided = follow(chart, policy, cases)
    theirs = run_policy(policy, cap, cases)
    # Each is [2, cases]: the protocol, then the policy.
    spent = np.stack([trace.spent[:, -1], theirs.spent])
    decisions = np.stack([decided, theirs.decisions])
    right, groups = (decisions == labels).astype(float), cases.groups
    figures = {"spend": _figure(spent, 0, cap, groups), "error": _figure(1 - right, 0, 1, groups)}
    if len(schema.classes) == 2:
        positive = labels == schema.positive_class
        for name, rows in (("sensitivity", positive), ("specificity", ~positive)):
            if rows.any():
                figures[name] = _figure(right[:, rows], 0, 1, cases[rows].groups)
    if schema.penalties is not None:
        penalties = schema.penalty_matrix
        costs = spent + penalties[labels, decisions]
        figures["cost"] = _figure(costs, penalties.min(), penalties.max() + cap, groups)
    return Comparison(len(cases), figures)


def _figure(both: np.ndarray, least: float, most: float, groups: np.ndarray | None) -> Figure:
    """`both` [2, cases] could lie anywhere from `least` to `most`."""
    own, theirs = (_span(values, least, most, groups) for values in both)
    return Figure(own, theirs, _span(both[0] - both[1], least - most, most - least, groups))


def _span(values: np.ndarray, least: float, most: float, groups: np.ndarray | None) -> Span:
    found = bounded_mean(values, least, most, groups)
    return found.value, found.low, found.high
