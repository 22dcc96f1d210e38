"""The report's first screen: what each way to work spends and gets wrong, and both verdicts."""

from dataclasses import astuple

import numpy as np

from afa.core.prices import to_units
from afa.core.selection import standard_errors
from afa.evaluation.aims import Measured
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import Choice
from afa.evaluation.frontier import Limits
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import (
    EVERYTHING,
    FIXED_LIST,
    STOPPED_LIST,
    Errors,
    Headline,
    NumberFit,
    Promise,
    Standing,
)
from afa.evaluation.validation.intervals import proportion
from afa.evaluation.verdict import compare
from afa.methods.orders import FixedOrder, ListPerBudget


def headline(choice: Choice) -> tuple[Headline, Outcomes]:
    """With the chosen method's test outcomes under its limits."""
    aim, test = choice.aim, choice.dataset.test
    names = dict.fromkeys([choice.chosen, choice.adaptive, STOPPED_LIST, FIXED_LIST])
    measured = {name: aim.measure(choice.method(name), choice.limits(name), test) for name in names}
    standings = {
        name: _standing(choice, measured[name], name, choice.limits(name)) for name in names
    }
    standings[EVERYTHING] = _standing(choice, aim.everything(choice.complete, test))
    nothing = aim.measure(choice.method(STOPPED_LIST), Limits(0), test)
    found = Headline(
        aim=aim.name,
        wanted=choice.wanted,
        target=choice.target(choice.chosen),
        tolerance=aim.tolerance,
        is_users_target=choice.settings.quality is not None,
        standings=standings,
        no_purchase=_standing(choice, nothing, STOPPED_LIST, Limits(0)),
        lists={name: _listed(choice, name) for name in (FIXED_LIST, STOPPED_LIST)},
        stopping=compare(choice, STOPPED_LIST, FIXED_LIST, nothing),
        adapting=compare(choice, choice.adaptive, STOPPED_LIST, nothing),
        promise=promise(choice),
    )
    return found, measured[choice.chosen].outcomes


def promise(choice: Choice) -> Promise | None:
    target = choice.dataset.schema.sensitivity
    if target is None:
        return None
    rule = choice.aim.limited(
        choice.method(choice.chosen), choice.limits(choice.chosen)
    ).sensitivity_rule
    assert rule is not None
    return Promise(target=target, positives=rule.positives)


def _standing(
    choice: Choice, measured: Measured, name: str | None = None, limits: Limits | None = None
) -> Standing:
    schema, groups, outcomes = choice.dataset.schema, choice.dataset.test.groups, measured.outcomes
    method = choice.aim.limited(choice.method(name), limits) if name and limits else None

    def interval(values: np.ndarray) -> Estimate:
        return estimate(values[:, 0], choice.settings.draws, groups)

    def share(hits: np.ndarray, among: np.ndarray | slice = slice(None)) -> Estimate:
        return share_of(hits[among], None if groups is None else groups[among])

    right, errors = outcomes.correct[:, 0], None
    if schema.is_binary:
        positive = outcomes.labels == schema.positive_class
        errors = Errors(
            threshold=method.threshold if method else None,
            missed=share(positive & ~right),
            false_alarms=share(~positive & ~right),
            sensitivity=share(right, positive),
            specificity=share(right, ~positive),
        )
    return Standing(
        budget=limits.budget if limits else None,
        confidence=method.stop_level if method else None,
        reached=name is None or choice.frontier(name).reaches(choice.target(choice.chosen)),
        score=interval(outcomes.shares()),
        spent=interval(outcomes.spent),
        wrong=mean_error(outcomes, choice.settings.draws, groups),
        cost=interval(outcomes.costs) if schema.has_penalties else None,
        errors=errors,
        fit=number_fit(outcomes, choice.settings.draws, groups) if schema.numbers else None,
    )


def mean_error(outcomes: Outcomes, draws: int, groups: np.ndarray | None) -> Estimate:
    errors = outcomes.errors[:, 0]
    return estimate(errors, draws, groups) if outcomes.schema.numbers else share_of(errors, groups)


def number_fit(outcomes: Outcomes, draws: int, groups: np.ndarray | None) -> NumberFit:
    squared = estimate(np.square(outcomes.errors[:, 0]), draws, groups)
    fit = NumberFit(rmse=Estimate(*np.sqrt(astuple(squared)).tolist()))
    if outcomes.intervals:
        fit.coverage = share_of(outcomes.covered[:, 0], groups)
        fit.width = estimate(outcomes.widths[:, 0], draws, groups)
    return fit


def share_of(hits: np.ndarray, groups: np.ndarray | None) -> Estimate:
    """An exact interval, which unlike a bootstrap stays open where no error was seen.

    Cases that share a group count for as many independent ones as their spread shows.
    """
    values, count = hits.astype(np.float64), len(hits)
    if groups is not None:
        grouped = standard_errors(values, groups)
        worth = count * (standard_errors(values) / grouped) ** 2 if grouped else 0
        count = round(float(np.clip(worth, len(np.unique(groups)), count)))
    found, mean = proportion(round(values.mean() * count), count), float(values.mean())
    assert found is not None
    return Estimate(mean, min(found.low, mean), max(found.high, mean))


def _listed(choice: Choice, name: str) -> list[str]:
    """In the list's order, the features that some validation case gets to."""
    limits = choice.limits(name)
    method = choice.aim.limited(choice.method(name), limits)
    assert isinstance(method.selector, FixedOrder | ListPerBudget)
    bought = set(method.run(choice.aim.cases, limits.budget).order.ravel().tolist())
    order = method.selector.at(to_units(limits.budget))
    return [method.schema.features[index].name for index in order if index in bought]
