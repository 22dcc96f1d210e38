"""A policy beside what the hospital has now: its practice and its scores, on the same cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.privacy import FEWEST_SHOWN
from afa.metrics.existing_scores import ScoreRule, run_score
from afa.metrics.intervals import bounded_mean, unbounded_mean
from afa.metrics.measure import Decided, Figures, figures_of
from afa.metrics.pooling import pooled
from afa.metrics.practice import run_practice, shows_practice
from afa.metrics.scores import Outcomes

# A score has no price and no probabilities, so the other figures would mean nothing.
OF_A_SCORE = (
    *("auroc", "sensitivity", "specificity", "ppv", "npv", "missed", "false_alarms"),
    *("accuracy", "error", "r2", "rmse", "mae"),
)


@dataclass(frozen=True)
class Baseline:
    cases: int
    figures: Figures
    policy: Figures  # on the same cases
    differences: Figures  # the policy's, less the baseline's; paired
    threshold: float | None  # with two classes: a probability, or in a score's own unit
    note: str  # how it decides, and what is counted
    rising: bool = True  # whether cases are flagged from `threshold` up, or down

    def metrics(self, written: Callable[[Figures], dict[str, Any]]) -> dict[str, Any]:
        """For a metrics.json, which has its own way to write figures."""
        rule = {"threshold": self.threshold, "rising": self.rising}
        return {
            "cases": self.cases,
            **({} if self.threshold is None else rule),
            **written(self.figures),
            "policy": written(self.policy),
            "policy_minus": written(self.differences),
        }


@dataclass(frozen=True)
class Baselines:
    practice: Baseline | None = None  # None where the records show none
    # By column; those that enough of the cases have.
    scores: dict[str, Baseline] = field(default_factory=dict)


def baselines_of(
    policy: Method,
    draws: list[Decided],  # the policy's, on `cases`
    cases: Cases,
    practice: Method | None,  # it decides on what was recorded; by default the policy does
    score_rules: Sequence[Sequence[float]],  # a `ScoreRule` for each of `schema.compared`
) -> Baselines:
    schema, current, scores = policy.schema, None, {}
    if shows_practice(schema, cases):
        paid = "each test and fee paid once" if cases.billed is None else "with repeats and fees"
        note = (
            f"What the records show was ordered, {paid}. A model decides from those results; "
            "the clinicians’ own decisions, and what else they knew, are not counted."
        )
        if practice is None:
            note += " That model is the policy’s, untuned to such gaps, so practice may do better."
        current = _against(draws, run_practice(practice or policy, cases), note)
    if cases.scores is None:
        return Baselines(current)
    for column, stored, values in zip(schema.compared, score_rules, cases.scores.T, strict=False):
        rule, rows = ScoreRule(*stored), ~np.isnan(values)
        if draws[0][rows].group_count < FEWEST_SHOWN:
            continue
        note = f"On the {rows.sum():,} cases that have it. {rule.described(schema, column)}"
        note += " Its own price is not counted."
        score = run_score(schema, rule, values[rows], cases[rows])
        own = _against([draw[rows] for draw in draws], score, note, OF_A_SCORE)
        if schema.is_binary:
            own = replace(own, threshold=rule.threshold, rising=rule.slope > 0)
        scores[column.name] = own
    return Baselines(current, scores)


def _against(draws: list[Decided], other: Decided, note: str, keys: Sequence[str] = ()) -> Baseline:
    def kept(figures: Figures) -> Figures:
        return {key: found for key, found in figures.items() if not keys or key in keys}

    return Baseline(
        cases=len(other),
        figures=kept(figures_of(other)),
        policy=kept(pooled([figures_of(draw) for draw in draws])),
        differences=kept(differences(draws, [other] * len(draws))),
        threshold=other.threshold,
        note=note,
    )


def differences(own: list[Decided], other: list[Decided]) -> Figures:
    """Of two ways to decide the same draws of some cases, by the keys of the measure."""
    return pooled(list(map(_differences, own, other)), signed=True)


def _differences(own: Decided, other: Decided) -> Figures:
    schema, groups = own.schema, own.groups
    found: Figures = {"mean_spend": unbounded_mean(own.spent - other.spent, groups)}
    if schema.has_penalties:
        found["mean_cost"] = unbounded_mean(own.costs - other.costs, groups)
    if schema.metric != "accuracy":
        gains = _score_shares(own) - _score_shares(other) if np.ptp(own.labels) else None
        found[schema.metric] = None if gains is None else unbounded_mean(gains, groups)
    wrong = schema.task.errors(own.labels, own.decisions)
    wrong -= schema.task.errors(other.labels, other.decisions)
    if schema.numbers:
        return found | dict.fromkeys(("mae", "error"), unbounded_mean(wrong, groups))

    # Two that never disagree on a few cases may yet differ, which a bootstrap would not show.
    found["error"] = error = bounded_mean(wrong, -1, 1, groups)
    found["accuracy"] = -error
    if own.positive is not None:
        positive = own.labels == own.positive
        for kind, rate, rows in [
            ("missed", "sensitivity", positive),
            ("false_alarms", "specificity", ~positive),
        ]:
            found[kind] = bounded_mean(wrong * rows, -1, 1, groups)
            found[rate] = bounded_mean(-wrong[rows], -1, 1, own[rows].groups) if any(rows) else None
    return found


def _score_shares(decided: Decided) -> np.ndarray:  # [cases]
    return Outcomes.of(
        decided.schema,
        decided.labels,
        spent=decided.spent[:, None],
        probabilities=decided.probabilities[:, None],
        decisions=decided.decisions[:, None],
    ).shares()[:, 0]
