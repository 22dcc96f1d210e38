"""What an evaluation finds: the contents of `evaluation.json`, `metrics.json` and `curves.csv`.

For a number, each `confidence` is the width of the interval at which a case stops.
"""

import csv
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from afa.core.tasks import Metric, Numbers
from afa.evaluation.bootstrap import Estimate

# The baselines that the verdict is defined by.
FIXED_LIST, STOPPED_LIST, EVERYTHING = "fixed_list", "stopped_list", "all_features"
DETAILS_FILE = "evaluation.json"


class Figures(BaseModel):
    """One method on the test cases. `cost` is price plus penalty; `vs` is a paired difference."""

    mean_score: Estimate
    score_vs_fixed_list: Estimate
    score_vs_stopped_list: Estimate
    final_score: float
    mean_spent: float
    shared_predictor_score: float | None = None
    hit_rate: float | None = None
    mean_cost: Estimate | None = None
    cost_vs_fixed_list: Estimate | None = None
    cost_vs_stopped_list: Estimate | None = None
    cost_vs_all_features: Estimate | None = None
    validation_objective: float | None = None
    rmse: float | None = None  # these three of a number, at the full budget
    mae: float | None = None
    coverage: float | None = None


class Curve(BaseModel):
    budgets: list[float]
    scores: list[float]
    spent: list[float]
    coverage: list[float] = []  # these two of a number's intervals
    widths: list[float] = []


class NumberFit(BaseModel):
    rmse: Estimate
    coverage: Estimate | None = None  # ordering everything has no intervals
    width: Estimate | None = None


class Errors(BaseModel):
    """With two classes. `missed` and `false_alarms` are shares of all cases."""

    threshold: float | None  # the positive class's probability from which it is decided
    missed: Estimate
    false_alarms: Estimate
    sensitivity: Estimate
    specificity: Estimate


class Standing(BaseModel):
    """One way to work, on the test cases, under limits that validation cases chose."""

    budget: float | None  # None for ordering everything
    confidence: float | None
    reached: bool  # False if it never reaches the target, and this is its best
    score: Estimate
    spent: Estimate
    wrong: Estimate  # the share of wrong decisions, or the mean absolute error
    cost: Estimate | None
    errors: Errors | None
    fit: NumberFit | None = None


Verdict = Literal["pays", "unclear", "does_not_pay"]
Reason = Literal["better", "cheaper", "few_cases", "chance", "same", "dearer", "worse", "no_gain"]


class Gap(BaseModel):
    """A baseline's figures, and the paired differences of a method from them."""

    baseline_quality: float
    baseline_spent: float
    quality: Estimate
    spent: Estimate


class Comparison(BaseModel):
    """Quality is the score, minus price plus penalty, or specificity near a sensitivity target."""

    method: str
    baseline: str
    verdict: Verdict
    reason: Reason
    quality: float
    spent: float
    equal_spend: Gap
    equal_quality: Gap
    differing: float  # the share of cases that stop early, or that leave a single order
    cases_needed: int | None  # test cases, where the verdict is unclear


class Promise(BaseModel):
    target: float
    positives: int  # the independent cases that set the threshold


class Headline(BaseModel):
    aim: Literal["score", "cost", "sensitivity"]
    wanted: float  # the validation quality that was asked for
    target: float  # lower than `wanted` if the policy cannot reach that
    tolerance: float
    is_users_target: bool
    # Of the chosen method, the best adaptive one, both lists and `all_features`.
    standings: dict[str, Standing]
    no_purchase: Standing
    lists: dict[str, list[str]]  # what each list orders under its limits, in order
    stopping: Comparison
    adapting: Comparison
    promise: Promise | None


class Cohort(BaseModel):
    """The cases of one split."""

    cases: int
    groups: int | None
    class_counts: list[int]
    unavailable: float  # the share of features that cases cannot have


class CalibrationBin(BaseModel):
    believed: float
    observed: float
    cases: int


class CommonPath(BaseModel):
    features: list[str]
    rounds: list[int] = []  # each feature's, if there are rounds
    share: float
    spent: float
    wrong: float  # as of a `Standing`


class Behaviour(BaseModel):
    """The chosen method on test cases, as it is saved."""

    budget: float
    confidence: float | None
    confusion: list[list[int]]  # [true class][decided class]
    calibration: list[CalibrationBin]
    paths: list[CommonPath]
    path_count: int


class Purchases(BaseModel):
    features: list[str]
    shares: list[list[float]]  # [features][steps]: of all cases


RoundsKind = Literal["panel", "two_steps", "policy"]


class InRounds(BaseModel):
    """One way to order, on the test cases, under limits that validation cases chose."""

    kind: RoundsKind
    most_rounds: int | None  # None for one feature at a time
    saved: bool
    budget: float
    confidence: float | None
    steps: list[list[str]]  # the features of a fixed way's rounds
    rounds: float  # that a case uses, on average
    minutes: Estimate | None  # until the decision
    spent: Estimate
    wrong: Estimate
    score: Estimate
    cost: Estimate | None
    cost_vs_panel: Estimate | None


class RoundsTable(BaseModel):
    method: str
    has_fees: bool
    rows: list[InRounds]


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


class Evaluation(BaseModel):
    metric: Metric
    chosen: str
    best_adaptive: str  # on validation cases; shown even where a list was chosen
    label: str
    classes: list[str]
    budget: float
    priced: bool
    has_penalties: bool
    modality: str
    positive: int | None  # with two classes
    features: int
    free_features: list[str]
    cohorts: dict[str, Cohort]  # by split
    confidence: float | None
    validation_cases: int  # those that the choices were made on
    test_cases: int
    sampled_cases: int  # behind priced curves, shared-predictor scores, hit rates and paths
    figures: dict[str, Figures]
    curves: dict[str, Curve]
    purchases: dict[str, Purchases]
    headline: Headline
    behaviour: Behaviour
    most_rounds: int | None = None
    rounds: RoundsTable | None = None
    absences: Absences | None = None
    numbers: Numbers | None = None
    caveat: str | None = None  # see `Schema`
    notes: list[str] = []  # see `Dataset`

    @property
    def policy(self) -> Standing:
        return self.headline.standings[self.chosen]

    @staticmethod
    def load(cell_folder: Path) -> "Evaluation":
        return Evaluation.model_validate_json((cell_folder / DETAILS_FILE).read_bytes())

    def write_details(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    def write_metrics(self, path: Path) -> None:
        headline, policy = self.headline, self.policy
        questions = {"adapting": headline.adapting, "stopping": headline.stopping}
        level = "width" if self.numbers else "confidence"
        point: dict[str, Any] = {"budget": policy.budget, level: policy.confidence}
        standings = {f"{name}_": headline.standings[name] for name in (FIXED_LIST, STOPPED_LIST)}
        for prefix, standing in {
            "": policy,
            **standings,
            "no_purchase_": headline.no_purchase,
        }.items():
            point |= {
                f"{prefix}score": standing.score.mean,
                f"{prefix}mean_spent": standing.spent.mean,
            }
        if policy.errors:
            point["threshold"] = policy.errors.threshold
            point["sensitivity"] = policy.errors.sensitivity.mean
            point["specificity"] = policy.errors.specificity.mean
        if fit := policy.fit:
            point |= {"rmse": fit.rmse, "mae": policy.wrong, "coverage": fit.coverage}
        metrics = {
            "metric": self.metric,
            "chosen": self.chosen,
            **({} if self.positive is None else {"positive": self.classes[self.positive]}),
            **({"caveat": self.caveat} if self.caveat else {}),
            "verdict": {question: answer.verdict for question, answer in questions.items()},
            "methods": {name: _flat(dict(figures)) for name, figures in self.figures.items()},
            "operating_point": _flat(point),
        }
        path.write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")

    def write_curves(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["method", "budget", "score", "spent"])
            for name, curve in self.curves.items():
                points = zip(curve.budgets, curve.scores, curve.spent, strict=True)
                writer.writerows([name, *(round(x, 6) for x in point)] for point in points)


def _flat(figures: dict[str, Any]) -> dict[str, float]:
    """Plain numbers, as DVC and MLflow want them."""
    flat: dict[str, float] = {}
    for name, value in figures.items():
        if isinstance(value, Estimate):
            flat |= {name: value.mean, f"{name}_low": value.low, f"{name}_high": value.high}
        elif value is not None:
            flat[name] = value
    return flat
