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

from afa.core.dataset import Cases
from afa.core.privacy import FEWEST_SHOWN
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.core.stop_rules import COVERAGE
from afa.core.tasks import SMALLEST_PROBABILITY
from afa.metrics.drift import compare_columns
from afa.metrics.flags import named
from afa.metrics.intervals import Groups, Z, among, design_effect
from afa.metrics.measure import forecasts, rates, run_policy
from afa.metrics.validation import Validation
from afa.reading.cells.spelling import Names
from afa.reading.files.sources import TableSource
from afa.reading.subgroups import divisions_of
from afa.running.validating import LabelledTable, read_labelled, trained_on, validate

# False alarms in a year. The rest of the 5% is for tables that reading refuses by chance.
OF_DRIFT, OF_OUTCOMES = 0.025, 0.02
BROKEN = 2.0  # times the odds that were stated; evidence grows from about its square root on
STAKE = 0.1  # bet on each case's spend: a likelihood ratio for any spread of spends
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
    for by in divisions_of(method.schema, every.cases) if method.stop.sensitivity else ():
        if (by.members < 0).all():
            faults.append(f"No case is in a subgroup of {named(by.column)} that has the promise.")
    return found, Period(
        figures | {"faults": len(faults)}, faults, evidence(method, table, every.cases)
    )


def drift(
    method: SavedMethod, table: LabelledTable, per_year: int, allow: Sequence[str] = ()
) -> list[str]:
    """Dates move with time, and a column that is allowed is known to have moved."""
    assert method.profile is not None
    schema, cases = method.schema, table.cases.as_recorded
    _, flags = compare_columns(
        schema, method.profile, cases.values, cases.groups, OF_DRIFT / per_year
    )
    expected = {c.name for c in schema.columns if c.kind == "date" or Names(allow).find(c.heading)}
    return [f.message for f in flags if f.column not in expected or f.kind == "moved_empty"]


def promised_rows(schema: Schema, cases: Cases) -> dict[str, np.ndarray]:
    """[cases] bool for all and for each subgroup that has the promise, by words that name it."""
    found = {"": np.ones(len(cases), dtype=bool)}
    for by in divisions_of(schema, cases):
        for index, name in enumerate(by.names):
            found[f" in the subgroup {named(name)} of {named(by.column)}"] = by.members == index
    return found


def evidence(method: SavedMethod, table: LabelledTable, every: Cases) -> dict[str, float]:
    """That each promise is broken. `every` case counts for spend, also without an outcome."""
    draws = [dict(_of_outcomes(method, table, draw)) for draw in table.cases.draws]
    found = {key: float(np.mean([draw[key] for draw in draws])) for key in draws[0]}
    if most := method.schema.mean_budget:
        spent = run_policy(method, method.budget, every).spent
        excess = _total(np.log1p(STAKE * (spent / most - 1)), every.groups)
        found[f"Spend is above the mean budget of {most:,.15g}"] = excess
    return found


def _of_outcomes(
    method: SavedMethod, table: LabelledTable, cases: Cases
) -> Iterator[tuple[str, float]]:
    """The same findings in every period. Rows that the policy has learned from do not count."""
    assert method.profile is not None
    decided, learned_from = run_policy(method, method.budget, cases), method.profile.cases
    counted = ~trained_on(method, table.cases) & (table.label is not None)
    complete = counted & (len(cases) >= NEARLY_ALL * (len(cases) + table.unlabelled))

    def beyond(events: np.ndarray, stated: np.ndarray) -> float:
        """What was stated is itself an estimate, so it gets the benefit of that doubt."""
        stated = stated.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        doubt = Z / np.sqrt(learned_from * np.mean(stated * (1 - stated)))
        stated = expit(logit(stated[complete]) + doubt)
        return _likelier(events[complete], stated, among(cases.groups, complete))

    if decided.ends is not None:
        outside = np.full(len(decided), 1 - COVERAGE)
        yield "The intervals hold fewer cases than promised", beyond(~decided.covered, outside)
    elif not decided.schema.numbers:
        stated, happened = forecasts(decided)
        yield "The stated probabilities are too low", beyond(happened, stated)
        yield "The stated probabilities are too high", beyond(~happened, 1 - stated)
    if rule := method.stop.sensitivity:  # a promise is a lower bound already
        for whom, rows in promised_rows(method.schema, cases).items():
            caught, groups = rates(decided[rows & counted], rule.positive)["sensitivity"]
            finding = f"Sensitivity{whom} is below the promised {rule.promised:.1%}"
            yield finding, _likelier(~caught, 1 - rule.promised, groups)


def _likelier(events: np.ndarray, stated: np.ndarray | float, groups: Groups) -> float:
    """The log likelihood ratio of `events` [cases] bool, at `BROKEN` times the stated odds."""
    return _total(events * np.log(BROKEN) - np.log1p((BROKEN - 1) * stated), groups)


def _total(each: np.ndarray, groups: Groups) -> float:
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
