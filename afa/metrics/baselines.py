"""A policy beside what the hospital has now: its practice and its scores, on the same cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.metrics.existing_scores import ScoreRule, run_score
from afa.metrics.intervals import bounded_mean, unbounded_mean
from afa.metrics.measure import FEWEST_SHOWN, Decided, Figures, figures_of, rates, run_policy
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
    rising: bool = True  # whether cases are flagged from `threshold` up, or down
    rule: str = ""  # of a score: how it decides, in words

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
    billed: bool = False  # whether practice's spend is from bills, which count repeats
    fitted: bool = False  # whether training saw a practice, and so could tune a model for it


def baselines_of(
    policy: Method,
    budget: float,
    cases: Cases,
    practice: Method | None,  # it decides on what was recorded; by default the policy does
    score_rules: Sequence[Sequence[float]],  # a `ScoreRule` for each of `schema.compared`
) -> Baselines:
    schema, shown = policy.schema, shows_practice(policy.schema, cases)
    if not shown and cases.scores is None:
        return Baselines()
    draws, scores = [run_policy(policy, budget, draw) for draw in cases.draws], {}
    found = _against(draws, run_practice(practice or policy, cases)) if shown else None
    billed, fitted = cases.billed is not None, practice is not None
    if cases.scores is None:
        return Baselines(found, billed=billed, fitted=fitted)
    for index, stored in enumerate(score_rules):
        rule, rows = ScoreRule(*stored), ~np.isnan(cases.scores[:, index])
        if draws[0][rows].group_count < FEWEST_SHOWN:
            continue
        score = run_score(schema, rule, cases.scores[rows, index], cases[rows])
        own = _against([draw[rows] for draw in draws], score, OF_A_SCORE)
        if schema.is_binary:
            own = replace(own, threshold=rule.threshold, rising=rule.slope > 0)
        column = schema.compared[index]
        scores[column.name] = replace(own, rule=rule.described(schema, column))
    return Baselines(found, scores, billed, fitted)


def _against(draws: Sequence[Decided], other: Decided, keys: Sequence[str] = ()) -> Baseline:
    def kept(figures: Figures) -> Figures:
        return {key: found for key, found in figures.items() if not keys or key in keys}

    return Baseline(
        cases=len(other),
        figures=kept(figures_of(other)),
        policy=kept(pooled([figures_of(draw) for draw in draws])),
        differences=kept(pooled([differences(draw, other) for draw in draws], signed=True)),
        threshold=other.threshold,
    )


def differences(own: Decided, other: Decided) -> Figures:
    """Of two ways to decide the same cases, by the keys of the measure."""
    schema, groups = own.schema, own.groups
    found: Figures = {"mean_spend": unbounded_mean(own.spent - other.spent, groups)}
    if schema.has_penalties:
        found["mean_cost"] = unbounded_mean(own.costs - other.costs, groups)
    if schema.metric != "accuracy":
        defined = np.ptp(own.labels) > 0
        gains = _score_shares(own) - _score_shares(other) if defined else None
        found[schema.metric] = None if gains is None else unbounded_mean(gains, groups)
    if schema.numbers:
        errors = np.abs(own.decisions - own.labels) - np.abs(other.decisions - other.labels)
        return found | dict.fromkeys(("mae", "error"), unbounded_mean(errors, groups))

    # Two that never disagree on a few cases may yet differ, which a bootstrap would not show.
    wrong = (own.decisions != own.labels).astype(np.float64) - (other.decisions != other.labels)
    found["error"] = error = bounded_mean(wrong, -1, 1, groups)
    found["accuracy"] = -error
    if own.positive is not None:
        positive = own.labels == own.positive
        found["missed"] = bounded_mean(wrong * positive, -1, 1, groups)
        found["false_alarms"] = bounded_mean(wrong * ~positive, -1, 1, groups)
        ours, theirs = rates(own, own.positive), rates(other, own.positive)
        for name in ("sensitivity", "specificity"):
            (hits, among), (others, _) = ours[name], theirs[name]
            gains = hits.astype(np.float64) - others
            found[name] = bounded_mean(gains, -1, 1, among) if len(gains) else None
    return found


def _score_shares(decided: Decided) -> np.ndarray:  # [cases]
    return Outcomes.of(
        decided.schema,
        decided.labels,
        spent=decided.spent[:, None],
        probabilities=decided.probabilities[:, None],
        decisions=decided.decisions[:, None],
    ).shares()[:, 0]
