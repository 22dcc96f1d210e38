"""How far records with gaps can bear out figures for a policy in use.

A case is followed until the policy orders a result that was not recorded. The chance of each order
being recorded is learned from what was known by then, and the label. It shows where the records
are silent. Its inverse weights the cases that were followed to their end, which estimates the
figures a second time, from no filled-in value (von Kleist et al., arXiv 2312.03619).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.significance import standard_errors
from afa.core.state import STOP
from afa.core.trace import Trace
from afa.metrics.formats import LESS_IS_BETTER, name_of
from afa.metrics.intervals import Interval, Z, among
from afa.metrics.measure import run_policy
from afa.metrics.pooling import between_draws
from afa.metrics.sweeps import sample_cases
from afa.models.tables.trees import boost

MOST_CASES, MOST_ORDERS, MOST_COLUMNS = 5000, 50_000, 100
HARDLY_EVER = 0.05  # the chance of a result being recorded
MOST_UNSUPPORTED = 0.05  # of all cases, or of the positive ones
FEWEST_UNSUPPORTED = 3
FALSE_ALARM = 0.005  # that the two estimates of one figure seem to disagree
FEWEST_WEIGHTED, MOST_STRATA = 30, 10  # effective cases; and in each class


@dataclass(frozen=True)
class Support:
    held: float  # the share of the policy's orders that the records hold
    unsupported: float  # the share of cases for which it orders what their like hardly ever got
    seldom_taken: list[str]  # the features that make that share too large, if it is
    weighted: dict[str, Interval]  # by the keys of `measure`, where enough cases were followed
    flattered: list[str]  # the keys of those that are clearly worse than with filled-in results

    @property
    def withheld(self) -> str | None:
        """Why the records bear out no claim, if they do not."""
        if self.seldom_taken:
            return (
                f"The records cannot support these figures. For {self.unsupported:.0%} of cases "
                f"the policy orders what was hardly ever taken from their like: "
                f"{', '.join(self.seldom_taken)}. Take it from a random sample of such patients, "
                "train with --ignore for it, or declare it unavailable if they cannot have it."
            )
        if self.flattered:
            return (
                "The records cannot support these figures. Cases whose results were all recorded, "
                f"weighted to stand for the rest, show a clearly worse "
                f"{' and '.join(map(name_of, self.flattered))}. Take the "
                "policy's tests from a random sample of patients, and evaluate it on those."
            )
        return None

    @property
    def figures(self) -> dict[str, Interval | float]:
        """By their keys in metrics.json."""
        weighted = {f"weighted_{key}": found for key, found in self.weighted.items()}
        return {"orders_held": self.held, "unsupported_cases": self.unsupported, **weighted}

    @property
    def assumption(self) -> str:
        return (
            f"The figures are estimates for the policy in use. The records hold {self.held:.0%} "
            "of its orders. Results that they lack are filled in, and the intervals allow for "
            "that. It is assumed that a result that nobody ordered is like those of cases with the "
            "same outcome and the same other results."
        )


def support_of(method: Method, cases: Cases, others: Cases | None = None) -> Support | None:
    """None where nothing was filled in. `others` are further cases that show the same habits."""
    if cases.filled is None or not cases.filled.any():
        return None
    schema, cases = method.schema, sample_cases(cases, MOST_CASES)
    every = cases.draws[0]
    if others is not None:
        every = Cases.join([every, others.sample(MOST_CASES, 0).draws[0]])
    trace, own = method.run(Cases.unlabelled(every.values)), slice(len(cases))
    ordered = trace.order != STOP  # [cases, steps], like those that follow
    available = schema.layout.available(every.as_recorded.values)
    recorded = np.take_along_axis(available, trace.order, axis=1) | ~ordered
    chances = _chances(method, every, trace, recorded)[own]
    ordered, recorded, order = ordered[own], recorded[own], trace.order[own]

    seldom = chances < HARDLY_EVER
    unsupported = seldom.sum(axis=1) > 0
    positive = (cases.labels == schema.positive_class) & schema.is_binary
    too_many = any(
        found.sum() >= max(MOST_UNSUPPORTED * len(found), FEWEST_UNSUPPORTED)
        for found in (unsupported, unsupported[positive])
    )
    counts = np.bincount(order[seldom], minlength=1) * too_many
    commonest = np.argsort(-counts, kind="stable")[: (counts > counts.max() / 10).sum()]

    weights = recorded.all(axis=1) / chances.clip(HARDLY_EVER).prod(axis=1)
    weights = _balanced(weights, cases.labels, trace.probabilities[own, 0])
    weighted, flattered = _by_weighting(method, cases, weights)
    return Support(
        held=float(recorded[ordered].mean()) if ordered.any() else 1.0,
        unsupported=float(unsupported.mean()),
        seldom_taken=[schema.features[index].name for index in commonest],
        weighted=weighted,
        flattered=flattered,
    )


def _chances(method: Method, cases: Cases, trace: Trace, recorded: np.ndarray) -> np.ndarray:
    """[cases, steps]: of each order being recorded, if the earlier ones were; 1 past the last."""
    schema, chances = method.schema, np.ones(trace.order.shape)
    rows, steps = np.nonzero(trace.order != STOP)
    if recorded.all():
        return chances
    assert cases.filled is not None
    known_from = np.full((len(cases), len(schema.features)), trace.order.shape[1])
    known_from[rows, trace.order[rows, steps]] = steps + 1
    # Clinicians also saw what nearly everyone has, whether or not the policy orders it.
    known_from = schema.shown(known_from, np.minimum)
    known_from = np.where(cases.filled.mean(axis=0) < HARDLY_EVER, 0, known_from)
    columns = np.argsort(known_from.mean(axis=0), kind="stable")[:MOST_COLUMNS]
    known = known_from[:, columns][rows] <= steps[:, None]
    values = np.where(known, cases.values[:, columns][rows], np.nan)
    features, happened = trace.order[rows, steps], recorded[rows, steps]
    labels = cases.labels[rows]
    inputs = np.column_stack([features, steps, labels, trace.probabilities[rows, steps, labels]])
    inputs = np.hstack([inputs, values])

    followed = (~recorded).cumsum(axis=1)[rows, steps] <= ~happened
    followed &= followed.cumsum() <= MOST_ORDERS
    taken, asked = (np.bincount(features, w) for w in (happened & followed, followed))
    start = logit((taken + 0.5) / (asked + 1))[features]

    trees = boost(
        (inputs[followed], happened[followed]),
        classes=2,
        categorical=np.arange(inputs.shape[1]) == 0,
        rounds=100,
        start=np.column_stack([0 * start, start])[followed],
        learning_rate=0.2,
        num_leaves=6,
        min_data_in_leaf=20,
        min_gain_to_split=8,  # a chi-squared: habits that chance cannot explain
        num_threads=1,
    )
    chances[rows, steps] = expit(start + trees.predict(inputs, raw_score=True, num_threads=1))
    return chances


def _balanced(weights: np.ndarray, labels: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """Scaled so that cases which look alike before any order weigh as much as there are of them.

    `beliefs` [cases, classes] are the policy's then. The tested are seldom as easy as the rest.
    """
    weights, own = weights.copy(), beliefs[np.arange(len(labels)), labels]
    for rows in (np.flatnonzero(labels == label) for label in np.unique(labels)):
        count = int(np.clip(np.count_nonzero(weights[rows]) // FEWEST_WEIGHTED, 1, MOST_STRATA))
        strata = np.quantile(own[rows], np.arange(1, count) / count).searchsorted(own[rows])
        totals = np.bincount(strata, weights[rows]).clip(1e-9)
        weights[rows] *= (np.bincount(strata) / totals)[strata]
    return weights


def _by_weighting(
    method: Method, cases: Cases, weights: np.ndarray
) -> tuple[dict[str, Interval], list[str]]:
    """The weighted figures, and those that are clearly worse than the filled-in ones."""
    schema, draws = method.schema, [run_policy(method, method.budget, one) for one in cases.draws]
    truth, everyone = draws[0].labels, np.ones(len(cases), dtype=bool)
    decisions = np.array([one.decisions for one in draws])  # [draws, cases]
    errors = schema.task.errors(truth, decisions)
    figures = {
        "mean_spend": (np.array([one.spent for one in draws]), everyone),
        "error": (errors, everyone),
    }
    if schema.has_penalties:
        figures["mean_cost"] = np.array([one.costs for one in draws]), everyone
    if schema.is_binary:
        positive = truth == schema.positive_class
        figures |= {"sensitivity": (1 - errors, positive), "specificity": (1 - errors, ~positive)}

    weighted, flattered = {}, []
    for key, (values, rows) in figures.items():
        values, own, groups = values[:, rows], weights[rows], among(cases.groups, rows)
        if not own.any() or own.sum() ** 2 < FEWEST_WEIGHTED * (own @ own):
            continue
        own = own / own.mean()
        value, stated = float(own @ values[0] / len(own)), values.mean(axis=0)
        influence = own * (values[0] - value)
        # Few errors among the weighted cases would understate the doubt.
        error = max(
            standard_errors(influence, groups), values.std() * np.linalg.norm(own) / len(own)
        )
        gain, most = (-1, np.inf) if key in LESS_IS_BETTER else (1, 1)
        low, high = max(value - Z * error, 0), min(value + Z * error, most)
        weighted[key] = Interval(value, float(low), float(high))
        apart = standard_errors(influence - stated, groups) ** 2
        margin = ndtri(1 - FALSE_ALARM) * np.sqrt(apart + between_draws(values.mean(axis=1)))
        if gain * (stated.mean() - value) > margin + 1e-6:
            flattered.append(key)
    return weighted, flattered
