"""What a run finds on its test cases: `evaluation.json`, `metrics.json` and `curves.csv`."""

import csv
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from afa.core.prices import Feature
from afa.core.tasks import Metric, Numbers
from afa.metrics.baselines import Baselines
from afa.metrics.behaviour import Absences, Cohort, CommonPath, Purchases, Untested
from afa.metrics.intervals import Interval
from afa.metrics.measure import CalibrationBin, Figures
from afa.metrics.practice import PRACTICE
from afa.metrics.stability import Stability
from afa.metrics.subgroups import Subgroup
from afa.metrics.support import Support
from afa.metrics.verdict import Comparison

DETAILS_FILE = "evaluation.json"


class Row(BaseModel):
    """One method, on the test cases, under limits that held-out cases chose."""

    budget: float | None  # None for ordering everything
    level: float | None  # the confidence, or the width of an interval, at which a case stops
    threshold: float | None  # the positive class's probability from which it is decided
    most_rounds: int | None
    figures: Figures
    policy_vs_row: Figures = {}  # the chosen policy's figures less these; paired


class RoundsRow(Row):
    method: str
    chosen: bool
    row_vs_fewer: Figures  # less those of one round, for two; and of two rounds, for more
    steps: list[list[str]]  # the features of each round, where these are laid down
    rounds: float  # that a case uses, on average


class MethodResult(BaseModel):
    """One method over the budgets, without the limits of an operating point."""

    budgets: list[float]
    scores: list[float]
    spent: list[float]
    coverage: list[float] = []  # these two of a number's intervals
    widths: list[float] = []
    # By their keys in metrics.json. `cost` is price plus penalty; `vs` is a paired difference.
    figures: dict[str, Interval | float] = {}
    purchases: Purchases | None = None

    @property
    def mean_score(self) -> float:
        return sum(self.scores) / len(self.scores)


class Evaluation(BaseModel):
    # The problem.
    label: str
    classes: list[str]
    positive: int | None  # with two classes
    numbers: Numbers | None
    metric: Metric
    modality: str
    budget: float
    mean_budget: float | None = None
    priced: bool
    has_penalties: bool
    penalties: tuple[tuple[float, ...], ...] | None  # [true class][decided class]
    sensitivity: float | None  # the target
    features: list[Feature]
    mandatory: list[str]  # features that even `no_purchase` orders
    rules: list[str]  # in sentences
    cohorts: dict[str, Cohort]  # by split
    caveat: str | None  # the schema's, and why the records support no claim
    support: Support | None = None  # where results are filled in
    notes: list[str]  # see `Dataset`
    shift: str | None = None  # likewise

    # The choice: see `Selection`.
    aim: Literal["score", "cost", "sensitivity"]
    chosen: str
    best_adaptive: str
    wanted: float
    target: float
    is_users_target: bool
    users_level: float | None
    short_of_target: list[str]
    lists: dict[str, list[str]]
    choice_cases: int  # with cross-validation, more than the validation split has
    threshold_cases: int | None  # the independent positive ones behind a sensitivity's threshold

    # The test cases.
    test_cases: int
    sampled_cases: int  # behind priced curves, shared-predictor scores, hit rates and paths
    methods: dict[str, MethodResult]
    rows: dict[str, Row]  # of `Selection.limited`, `all_features` and `no_purchase`
    baselines: Baselines = Baselines()
    stopping: Comparison
    adapting: Comparison
    gain_over_nothing: Interval  # the policy's, in the quality of a `Comparison`
    by_rounds: list[RoundsRow]

    # The saved policy on them.
    confusion: list[list[int]]  # [true class][decided class]
    untested: Untested
    alerts: Interval | None  # the share of cases that raise one
    calibration: list[CalibrationBin]
    paths: list[CommonPath]
    path_count: int
    absences: Absences | None
    subgroups: dict[str, dict[str, Subgroup]] = {}  # by column, then name

    stability: Stability | None = None  # from the training and validation cases

    @property
    def policy(self) -> Row:
        return self.rows[self.chosen]

    @property
    def free_features(self) -> list[str]:
        return [one.name for one in self.features if not one.price + one.group_fee]

    @staticmethod
    def load(cell_folder: Path) -> "Evaluation":
        return Evaluation.model_validate_json((cell_folder / DETAILS_FILE).read_bytes())

    def write_details(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    def write_metrics(self, path: Path) -> None:
        metrics: dict[str, Any] = {
            "metric": self.metric,
            "chosen": self.chosen,
            **({} if self.positive is None else {"positive": self.classes[self.positive]}),
            **({"caveat": self.caveat} if self.caveat else {}),
            **({"records": _flat(self.support.figures)} if self.support else {}),
            "verdict": {"adapting": self.adapting.verdict, "stopping": self.stopping.verdict},
            "methods": {name: _flat(result.figures) for name, result in self.methods.items()},
            "operating_point": _flat(self._operating_point()),
        }
        if practice := self.baselines.practice:
            metrics[PRACTICE] = self._as_method(practice.figures) | practice.metrics(_flat)
        if scores := self.baselines.scores:
            metrics["compared"] = {name: found.metrics(_flat) for name, found in scores.items()}
        if self.subgroups:
            metrics["subgroups"] = {
                column: {
                    name: {"cases": one.cases, "flags": [flag.kind for flag in one.flags]}
                    | _flat(one.figures)
                    for name, one in subgroups.items()
                }
                for column, subgroups in self.subgroups.items()
            }
        if self.stability:
            metrics["stability"] = asdict(self.stability)
        path.write_text(json.dumps(metrics, indent=1) + "\n", encoding="utf-8")

    def write_curves(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["method", "budget", "score", "spent"])
            for name, curve in self.methods.items():
                points = zip(curve.budgets, curve.scores, curve.spent, strict=True)
                writer.writerows([name, *(round(x, 6) for x in point)] for point in points)

    def _as_method(self, figures: Figures) -> dict[str, float]:
        """Under the names that `methods` has for them."""
        names = {"final_score": self.metric, "mean_spent": "mean_spend"}
        return {key: found.value for key, name in names.items() if (found := figures[name])}

    def _operating_point(self) -> dict[str, Any]:
        policy = self.policy
        point: dict[str, Any] = {"budget": policy.budget, "threshold": policy.threshold}
        point["mean_budget"] = self.mean_budget
        point["width" if self.numbers else "confidence"] = policy.level
        others = {f"{name}_": self.rows[name] for name in (*self.lists, "no_purchase")}
        for prefix, row in {"": policy, **others}.items():
            for key, name in (("score", self.metric), ("mean_spent", "mean_spend")):
                point[prefix + key] = (found := row.figures[name]) and found.value
        for name in ("sensitivity", "specificity"):
            point[name] = (found := policy.figures.get(name)) and found.value
        return point | {name: policy.figures.get(name) for name in ("rmse", "mae", "coverage")}


def _flat(figures: dict[str, Any]) -> dict[str, float]:
    """Plain numbers, as DVC and MLflow want them."""
    flat: dict[str, float] = {}
    for name, found in figures.items():
        if isinstance(found, Interval):
            flat |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
        elif found is not None:
            flat[name] = found
    return flat
