"""Watching a policy period by period, with false alarms in at most one year of twenty.

Drift is tested in each period against the training profile, as one sample against another. What
needs outcomes is too rare for that, so its evidence adds up over the periods: a risk-adjusted CUSUM
(Steiner et al., 2000), which stays valid when a period is read again with more outcomes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, logit

from afa.core.stop_rules import COVERAGE
from afa.core.tasks import SMALLEST_PROBABILITY
from afa.core.training_profile import SavedMethod
from afa.metrics.drift import compare_columns
from afa.metrics.intervals import Groups, Z, design_effect
from afa.metrics.measure import FEWEST_SHOWN, Decided, forecasts, rates, run_policy
from afa.metrics.validation import Validation
from afa.reading.files.sources import TableSource
from afa.running.validating import LabelledTable, read_labelled, trained_on, validate

# False alarms in a year. The rest of the 5% is for tables that reading refuses by chance.
OF_DRIFT, OF_OUTCOMES = 0.025, 0.02
BROKEN = 2.0  # times the odds that were stated; evidence grows from about its square root on
NEARLY_ALL = 0.95  # of the outcomes. Deaths are known sooner than recoveries


@dataclass(frozen=True)
class Period:
    """It holds nothing of any one patient."""

    figures: dict[str, float] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # what this period shows by itself
    evidence: dict[str, float] = field(default_factory=dict)  # log likelihood ratios, by finding


def review(
    method: SavedMethod, name: str, source: TableSource, per_year: int, **reading: Any
) -> tuple[Validation, Period]:
    """`reading` is for `read_labelled`. Rows whose outcome is still to come count for drift."""
    every = table = read_labelled(method, source, outcomes="optional", **reading)
    in_use = found = validate(method, name, table)
    if table.unlabelled:
        every = read_labelled(method, source, outcomes="ignored", **reading)
        in_use = validate(method, name, every)
    figures = {"cases": float(len(every.cases)), "outcomes": len(table.cases) * bool(table.label)}
    for one in (found.overall, in_use.overall):
        if one.groups >= FEWEST_SHOWN:
            figures |= {key: shown.value for key, shown in one.figures.items() if shown}
            for index, own in enumerate(one.classes.values()):
                figures |= {f"flagged/{index}": own["flagged"].value} if own["flagged"] else {}
    faults = drift(method, every, per_year, reading.get("allow", ()))
    return found, Period(figures | {"moved": len(faults)}, faults, evidence(method, table))


def drift(
    method: SavedMethod, table: LabelledTable, per_year: int, allow: Sequence[str] = ()
) -> list[str]:
    """Dates move with time, and a column that is allowed is known to have moved."""
    assert method.profile is not None
    schema, cases = method.schema, table.cases.as_recorded
    _, flags = compare_columns(
        schema, method.profile, cases.values, cases.groups, OF_DRIFT / per_year
    )
    expected = {c.name for c in schema.columns if c.kind == "date" or c.heading in allow}
    return [f.message for f in flags if f.column not in expected or f.kind == "moved_empty"]


def evidence(method: SavedMethod, table: LabelledTable) -> dict[str, float]:
    """That each promise is broken, from the rows that the policy has not learned from."""
    cases = table.cases[~trained_on(method, table.cases)]
    if table.label is None or not len(cases):
        return {}
    complete = len(table.cases) >= NEARLY_ALL * (len(table.cases) + table.unlabelled)
    draws = [
        dict(_evidence(method, run_policy(method, method.budget, d), complete)) for d in cases.draws
    ]
    return {key: float(np.mean([draw[key] for draw in draws])) for key in draws[0]}


def _evidence(method: SavedMethod, decided: Decided, complete: bool) -> Iterator[tuple[str, float]]:
    assert method.profile is not None
    learned_from = method.profile.cases

    def beyond(events: np.ndarray, stated: np.ndarray) -> float:
        """What was stated is itself an estimate, so it gets the benefit of that doubt."""
        stated = stated.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        doubt = Z / np.sqrt(learned_from * np.mean(stated * (1 - stated)))
        return complete * _likelier(events, expit(logit(stated) + doubt), decided.groups)

    if decided.ends is not None:
        outside = np.full(len(decided), 1 - COVERAGE)
        yield "The intervals hold fewer cases than promised", beyond(~decided.covered, outside)
    elif not decided.schema.numbers:
        stated, happened = forecasts(decided)
        yield "The stated probabilities are too low", beyond(happened, stated)
        yield "The stated probabilities are too high", beyond(~happened, 1 - stated)
    if rule := method.stop.sensitivity:  # a promise is a lower bound already
        caught, groups = rates(decided, rule.positive)["sensitivity"]
        finding = f"Sensitivity is below the promised {rule.promised:.1%}"
        yield finding, _likelier(~caught, 1 - rule.promised, groups)


def _likelier(events: np.ndarray, stated: np.ndarray | float, groups: Groups) -> float:
    """The log likelihood ratio of `events` [cases] bool, at `BROKEN` times the stated odds."""
    each = events * np.log(BROKEN) - np.log1p((BROKEN - 1) * stated)
    return float(each.sum() / design_effect(each, groups))


def alarms(periods: Sequence[Period], per_year: int) -> list[list[str]]:
    """For each period, in their order.

    If a promise holds, the likelihood ratio from any one period on passes x with a chance of at
    most 1 / x, however often it is looked at (Ville's inequality).
    """
    sums, found = Counter[str](), []
    for period in periods:
        sums += Counter(period.evidence)  # which drops what is not positive, as a CUSUM does
        limit = np.log(per_year * max(len(period.evidence), 1) / OF_OUTCOMES)
        found.append(period.faults + [f"{key}." for key in period.evidence if sums[key] >= limit])
    return found
