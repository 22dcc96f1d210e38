"""How a policy behaves: its errors, calibration, purchases and common paths. It shows no case."""

from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.core.trace import Trace
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import (
    CalibrationBin,
    Cohort,
    CommonPath,
    Purchases,
)

CALIBRATION_BINS = 10
COHORT_SAMPLE = 5000
MOST_PATHS = 8
MOST_FEATURES = 22
MOST_STEPS = 30


def cohort(schema: Schema, cases: Cases) -> Cohort:
    sample = cases.sample(COHORT_SAMPLE, 0)
    return Cohort(
        cases=len(cases),
        groups=None if cases.groups is None else len(np.unique(cases.groups)),
        class_counts=np.bincount(cases.labels, minlength=len(schema.classes)).tolist(),
        unavailable=1 - schema.layout.available(sample.values).mean(),
    )


def confusion(outcomes: Outcomes) -> list[list[int]]:
    if outcomes.schema.numbers:
        return []
    count = len(outcomes.schema.classes)
    pairs = outcomes.labels * count + outcomes.decisions[:, 0]
    return np.bincount(pairs, minlength=count**2).reshape(count, count).tolist()


def calibration(outcomes: Outcomes) -> list[CalibrationBin]:
    """Of a number; of the positive class if there are two; else of the decided class."""
    beliefs = outcomes.beliefs[:, 0]
    happened = outcomes.correct[:, 0]
    if outcomes.schema.is_binary:
        positive = outcomes.schema.positive_class
        beliefs, happened = beliefs if positive else 1 - beliefs, outcomes.labels == positive
    edges = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
    if outcomes.schema.numbers:
        beliefs, happened = outcomes.decisions[:, 0], outcomes.labels
        edges = np.quantile(beliefs, edges)
    bins = edges.searchsorted(beliefs, "right")
    return [
        CalibrationBin(believed=beliefs[at].mean(), observed=happened[at].mean(), cases=at.sum())
        for at in (bins == number for number in np.unique(bins))
    ]


def purchases(schema: Schema, trace: Trace) -> Purchases:
    """The most bought features, earliest first."""
    order = trace.order[:, :MOST_STEPS]
    rows, steps = np.nonzero(order != STOP)
    counts = np.zeros((len(schema.features), order.shape[1]))
    np.add.at(counts, (order[rows, steps], steps), 1)
    totals = counts.sum(axis=1)
    shown = np.argsort(-totals, kind="stable")[: min(MOST_FEATURES, np.count_nonzero(totals))]
    mean_step = counts[shown] @ np.arange(order.shape[1]) / totals[shown]
    shown = shown[np.argsort(mean_step, kind="stable")]
    return Purchases(
        features=[schema.features[index].name for index in shown],
        shares=(counts[shown] / len(order)).round(4).tolist(),
    )


def common_paths(method: Method, cases: Cases, trace: Trace) -> tuple[list[CommonPath], int]:
    """The commonest paths, and how many different ones there are."""
    schema, order = method.schema, trace.padded(trace.order.shape[1] + 1).order  # never empty
    rounds = trace.padded(order.shape[1]).step_rounds
    keys = np.hstack([order, rounds])
    paths, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    paths, rounds = np.split(paths, 2, axis=1)
    errors = _ends(method, cases, trace).errors[:, 0]
    commonest = [
        CommonPath(
            features=[schema.features[index].name for index in paths[path] if index != STOP],
            rounds=rounds[path][paths[path] != STOP].tolist() if method.rounds else [],
            share=counts[path] / len(cases),
            spent=trace.spent[which == path, -1].mean(),
            wrong=errors[which == path].mean(),
        )
        for path in np.argsort(-counts, kind="stable")[:MOST_PATHS]
    ]
    return commonest, len(paths)


def _ends(method: Method, cases: Cases, trace: Trace) -> Outcomes:
    last, truth = trace.probabilities[:, -1:], method.schema.task.truth(cases)
    found = Outcomes.of(method.schema, truth, trace.spent[:, -1:], last, method.decide(last))
    return replace(found, intervals=method.intervals)
