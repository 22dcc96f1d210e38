"""What a run finds on its test cases: `evaluation.json`, `metrics.json` and `curves.csv`."""

import csv
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from afa.core.schema import Schema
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
NOTHING = "no_purchase"  # among the rows
OF_THE_POLICY = ("sensitivity", "specificity", "rmse", "mae", "coverage")  # beside its limits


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
    problem: Schema
    cohorts: dict[str, Cohort]  # by split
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
    stability: Stability | None

    # The test cases.
    sampled_cases: int  # behind priced curves, shared-predictor scores, hit rates and paths
    methods: dict[str, MethodResult]
    rows: dict[str, Row]  # of `Selection.limited`, `all_features` and `no_purchase`
    by_rounds: list[RoundsRow]
    stopping: Comparison
    adapting: Comparison

    # The saved policy on them.
    support: Support | None  # where results are filled in
    baselines: Baselines
    gain_over_nothing: Interval  # in the quality of a `Comparison`
    confusion: list[list[int]]  # [true class][decided class]
    untested: Untested
    calibration: list[CalibrationBin]
    paths: list[CommonPath]
    path_count: int
    absences: Absences | None
    subgroups: dict[str, dict[str, Subgroup]]  # by column, then name

    @property
    def policy(self) -> Row:
        return self.rows[self.chosen]

    @property
    def test_cases(self) -> int:
        return self.cohorts["test"].cases

    @property
    def withheld(self) -> str | None:
        return self.support.withheld if self.support else None

    @property
    def caveat(self) -> str | None:
        return " ".join(filter(None, [self.problem.caveat, self.withheld])) or None

    @staticmethod
    def load(cell_folder: Path) -> "Evaluation":
        return Evaluation.model_validate_json((cell_folder / DETAILS_FILE).read_bytes())

    def write_details(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    def write_metrics(self, path: Path) -> None:
        schema, policy, practice = self.problem, self.policy, self.baselines.practice
        limits = {"budget": policy.budget, "mean_budget": schema.mean_budget}
        limits |= {"threshold": policy.threshold, schema.task.level_name: policy.level}
        point = limits | self._headline(policy.figures, "score")
        point |= {key: policy.figures.get(key) for key in OF_THE_POLICY}
        current = self._headline(practice.figures, "final_score") if practice else {}
        subgroups = {
            column: {name: _subgroup(one) for name, one in own.items()}
            for column, own in self.subgroups.items()
        }
        metrics = {
            "metric": schema.metric,
            "chosen": self.chosen,
            "positive": str(schema.classes[schema.positive_class]) if schema.is_binary else None,
            "caveat": self.caveat,
            "records": self.support and _flat(self.support.figures),
            "verdict": {"adapting": self.adapting.verdict, "stopping": self.stopping.verdict},
            "methods": {name: _flat(result.figures) for name, result in self.methods.items()},
            "operating_point": _flat(point),
            PRACTICE: practice and _flat(current) | practice.metrics(_flat),
            "compared": {name: one.metrics(_flat) for name, one in self.baselines.scores.items()},
            "subgroups": subgroups,
            "stability": self.stability and asdict(self.stability),
        }
        applying = {key: value for key, value in metrics.items() if value}
        path.write_text(json.dumps(applying, indent=1) + "\n", encoding="utf-8")

    def write_curves(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["method", "budget", "score", "spent"])
            for name, curve in self.methods.items():
                points = zip(curve.budgets, curve.scores, curve.spent, strict=True)
                writer.writerows([name, *(round(x, 6) for x in point)] for point in points)

    def _headline(self, figures: Figures, score: str) -> Figures:
        """Under the names that `methods` has for them."""
        return {score: figures[self.problem.metric], "mean_spent": figures["mean_spend"]}


def _subgroup(found: Subgroup) -> dict[str, Any]:
    flags = [flag.kind for flag in found.flags]
    return {"cases": found.cases, "flags": flags, **_flat(found.figures)}


def _flat(figures: dict[str, Any]) -> dict[str, float]:
    """Plain numbers, as DVC and MLflow want them."""
    flat: dict[str, float] = {}
    for name, found in figures.items():
        if isinstance(found, Interval):
            flat |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
        elif found is not None:
            flat[name] = found
    return flat
