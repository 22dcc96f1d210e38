"""How a policy behaves: its errors, calibration, purchases, common paths and single cases."""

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
    Example,
    ExampleStep,
    Purchases,
)
from afa.reading.tables.encoding import decode_value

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


def examples(method: Method, cases: Cases, trace: Trace) -> list[Example]:
    """Picked by rule, and with an error among them, so that they do not flatter."""
    numbers, ends = method.schema.numbers, _ends(method, cases, trace)
    by_spend = np.argsort(trace.spent[:, -1], kind="stable")
    wrong = by_spend[(~ends.covered if numbers else ends.errors)[by_spend, 0]]
    picks = {by_spend[len(by_spend) // 2]: "A case of median spend"}
    if trace.spent[by_spend[-1], -1] > trace.spent[by_spend[len(by_spend) // 2], -1]:
        picks[by_spend[-1]] = "The dearest case"
    if len(wrong):
        picks.setdefault(
            wrong[len(wrong) // 2], "A case outside its interval" if numbers else "A wrong decision"
        )

    def written(label: np.generic) -> str:
        return (
            numbers.written(label.item()) if numbers else str(method.schema.classes[label.item()])
        )

    return [
        Example(
            title=title,
            case=cases.ids[row],
            label=written(ends.labels[row]),
            decision=written(ends.decisions[row, 0]),
            steps=_steps(method, cases.values[row], trace, row),
        )
        for row, title in picks.items()
    ]


def _steps(method: Method, values: np.ndarray, trace: Trace, row: int) -> list[ExampleStep]:
    schema, bought = method.schema, trace.order[row, : trace.lengths[row]]
    beliefs = trace.probabilities[row]  # [steps + 1, classes]
    numbers = np.empty((len(beliefs), 0))
    if method.intervals:
        numbers = np.column_stack([method.decide(beliefs), *method.intervals.of(beliefs)])
    revealed = [schema.price_list.free[schema.owners], *(schema.owners == i for i in bought)]
    return [
        ExampleStep(
            feature=schema.features[bought[step - 1]].name if step else None,
            values=[
                (schema.columns[slot].name, decode_value(schema.columns[slot], values[slot]))
                for slot in np.flatnonzero(slots[: len(schema.columns)])
            ],
            spent=trace.spent[row, step],
            probabilities=beliefs[step].tolist(),
            number=numbers[step].tolist(),
        )
        for step, slots in enumerate(revealed)
    ]
