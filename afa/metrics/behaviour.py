"""How a policy behaves: what it buys when, and what it makes of absence. It shows no case."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.privacy import FEWEST_SHOWN
from afa.core.schema import Schema
from afa.core.state import STOP, reads_absence
from afa.core.trace import Trace
from afa.metrics.intervals import among, count_groups
from afa.metrics.measure import Decided
from afa.metrics.pooling import pooled
from afa.models.tables.columns import absence_findings

COHORT_SAMPLE = 5000
MOST_PATHS = 8
MOST_FEATURES = 22
MOST_ROUNDS = 30


class Cohort(BaseModel):
    """The cases of one split."""

    cases: int
    groups: int | None
    class_counts: list[int]
    unavailable: float  # the share of features that cases cannot have


def cohort(schema: Schema, cases: Cases) -> Cohort:
    sample = cases.sample(COHORT_SAMPLE, 0)
    return Cohort(
        cases=len(cases),
        groups=None if cases.groups is None else len(np.unique(cases.groups)),
        class_counts=np.bincount(cases.labels, minlength=len(schema.classes)).tolist(),
        unavailable=1 - schema.layout.available(sample.values).mean(),
    )


class Untested(BaseModel):
    """The cases that are decided with no purchase but the mandatory ones."""

    cases: int
    confusion: list[list[int]]  # [true class][decided class]


def untested(draws: list[Decided], no_purchase: list[Decided]) -> Untested:
    found = (own[own.spent <= bare.spent] for own, bare in zip(draws, no_purchase, strict=True))
    return pooled([Untested(cases=len(own), confusion=own.confusion.tolist()) for own in found])


class Purchases(NamedTuple):
    """As a tuple it is not pooled: each draw lists the features in its own order."""

    features: list[str]
    shares: list[list[float]]  # [features][rounds]: of all cases


def purchases(schema: Schema, trace: Trace) -> Purchases:
    """The most bought features, earliest first. Without rounds each step is one."""
    rows, steps = np.nonzero((trace.order != STOP) & (trace.step_rounds <= MOST_ROUNDS))
    rounds = trace.step_rounds[rows, steps]
    counts = np.zeros((len(schema.features), rounds.max(initial=0)))
    np.add.at(counts, (trace.order[rows, steps], rounds - 1), 1)
    totals = counts.sum(axis=1)
    shown = np.argsort(-totals, kind="stable")[: min(MOST_FEATURES, np.count_nonzero(totals))]
    mean_round = counts[shown] @ np.arange(counts.shape[1]) / totals[shown]
    shown = shown[np.argsort(mean_round, kind="stable")]
    return Purchases(
        features=[schema.features[index].name for index in shown],
        shares=(counts[shown] / len(trace.order)).round(4).tolist(),
    )


class CommonPath(BaseModel):
    features: list[str]
    rounds: list[int] = []  # each feature's, if there are rounds
    share: float
    spent: float
    wrong: float  # the share of wrong decisions, or the mean absolute error


def common_paths(method: Method, cases: Cases, trace: Trace) -> tuple[list[CommonPath], int]:
    """The commonest paths, and how many there are. One of few patients would tell of them."""
    schema, order = method.schema, trace.padded(trace.order.shape[1] + 1).order  # never empty
    rounds = trace.padded(order.shape[1]).step_rounds
    # A round is a set, so the order within it makes no other path.
    in_sets = np.lexsort((order, rounds, order == STOP))
    keys = np.hstack([np.take_along_axis(order, in_sets, axis=1), rounds])
    paths, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    paths, rounds = np.split(paths, 2, axis=1)
    truth, decisions = schema.task.truth(cases), method.decide(trace.probabilities[:, -1])
    errors = schema.task.errors(truth, decisions)
    commonest = [
        CommonPath(
            features=[schema.features[index].name for index in paths[path] if index != STOP],
            rounds=rounds[path][paths[path] != STOP].tolist() if method.stop.rounds else [],
            share=counts[path] / len(cases),
            spent=trace.spent[which == path, -1].mean(),
            wrong=errors[which == path].mean(),
        )
        for path in np.argsort(-counts, kind="stable")[:MOST_PATHS]
        if count_groups(among(cases.groups, which == path), counts[path]) >= FEWEST_SHOWN
    ]
    return commonest, len(paths)


def minutes_to_decide(schema: Schema, trace: Trace) -> np.ndarray:
    """[cases]: each round takes as long as its slowest result."""
    rows, steps = np.nonzero(trace.order != STOP)
    rounds = trace.step_rounds[rows, steps]
    waits = np.zeros((len(trace.order), rounds.max(initial=0) + 1))
    np.maximum.at(waits, (rows, rounds), np.array(schema.minutes)[trace.order[rows, steps]])
    return waits.sum(axis=1)


class AbsentColumn(BaseModel):
    name: str
    absent: float  # the share of cases
    about: int  # a class: the positive one, or the one whose share differs most
    share_without: float  # of that class, or a number's mean, among the cases without the value
    share_with: float
    mainly_absence: bool  # whether it is there says more than what it is
    ordered: float | None  # of the test cases that can have it; None if it is free


class Absences(BaseModel):
    columns: list[AbsentColumn]  # the most telling first
    counted: bool  # as evidence, by the saved policy
    asked_for_it: list[str]  # features that are ordered mainly to learn whether they can be had


def absences(
    method: Method, learned: Cases, cases: Cases, trace: Trace, allowed: bool
) -> Absences | None:
    """Among the cases that were `learned` from. `trace` is the method's, on test `cases`."""
    schema = method.schema
    findings = absence_findings(schema, learned) if schema.columns else []
    if not findings:
        return None
    available = schema.layout.available(cases.values)
    telling = {found.column for found in findings if found.mainly_absence}
    # A list's models are fitted to its columns as they come, gaps and all.
    listed = allowed and getattr(method.selector, "is_list", False)
    counted = listed or reads_absence(method.selector, method.predictor)
    columns, for_absence = [], []
    for found in findings:
        feature = int(schema.owners[found.column])
        ordered = (trace.order == feature).any(axis=1).sum() / max(available[:, feature].sum(), 1)
        # A panel may be ordered for the sake of its other columns.
        if counted and ordered and telling >= set(schema.slots_of(feature).tolist()):
            for_absence.append(schema.features[feature].name)
        gaps = np.subtract(found.class_shares_absent, found.class_shares_present)
        about = schema.positive_class if schema.is_binary else int(np.abs(gaps).argmax())
        weights = schema.numbers.means if schema.numbers else np.eye(len(gaps))[about]
        columns.append(
            AbsentColumn(
                name=schema.columns[found.column].name,
                absent=found.share_absent,
                about=about,
                share_without=float(np.dot(found.class_shares_absent, weights)),
                share_with=float(np.dot(found.class_shares_present, weights)),
                mainly_absence=found.mainly_absence,
                ordered=None if schema.price_list.free[feature] else ordered,
            )
        )
    columns.sort(key=_weight, reverse=True)
    return Absences(columns=columns, counted=counted, asked_for_it=[*dict.fromkeys(for_absence)])


def _weight(column: AbsentColumn) -> float:
    """The variance of the class that absence explains."""
    return column.absent * (1 - column.absent) * (column.share_without - column.share_with) ** 2
