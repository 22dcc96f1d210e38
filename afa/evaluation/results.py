"""What an evaluation finds: the contents of `evaluation.json`, `metrics.json` and `curves.csv`."""

import csv
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from afa.evaluation.bootstrap import Estimate

BASELINE = "fixed_list"
EVERYTHING = "all_features"
CONTROLS = ("random", "oracle", EVERYTHING)
DETAILS_FILE = "evaluation.json"


class Figures(BaseModel):
    """One method on the test cases. `cost` is price plus penalty; `vs` is a paired difference."""

    mean_score: Estimate
    score_vs_fixed_list: Estimate
    final_score: float
    mean_spent: float
    shared_predictor_score: float | None = None
    hit_rate: float | None = None
    mean_cost: Estimate | None = None
    cost_vs_fixed_list: Estimate | None = None
    cost_vs_all_features: Estimate | None = None
    validation_objective: float | None = None


class Curve(BaseModel):
    budgets: list[float]
    scores: list[float]
    spent: list[float]


class OperatingPoint(BaseModel):
    """Limits that were chosen on validation cases."""

    budget: float
    confidence: float | None
    validation_score: float
    validation_spent: float
    reached: bool  # False if no point reached the target, and this is the best there is


class Standing(BaseModel):
    """Test figures of one way to work; the differences are the policy's minus these."""

    point: OperatingPoint | None  # None for ordering everything
    score: Estimate
    spent: Estimate
    score_difference: Estimate
    spent_difference: Estimate


Verdict = Literal["pays", "trade_off", "does_not_pay"]


class Headline(BaseModel):
    wanted: float  # the validation score that was asked for
    target: float  # lower than `wanted` if the policy cannot reach that
    tolerance: float
    is_users_target: bool
    policy: Standing
    fixed_list: Standing
    all_features: Standing
    verdict: Verdict


class CalibrationBin(BaseModel):
    believed: float
    observed: float
    cases: int


class CommonPath(BaseModel):
    features: list[str]
    share: float
    spent: float
    correct: float


class ExampleStep(BaseModel):
    feature: str | None
    values: list[tuple[str, str]]  # (column, value)
    spent: float
    probabilities: list[float]


class Example(BaseModel):
    title: str
    case: int
    label: str
    decision: str
    steps: list[ExampleStep]


class Behaviour(BaseModel):
    """The chosen method on test cases, at the limits that the report recommends."""

    budget: float
    confidence: float | None
    confusion: list[list[int]]  # [true class][decided class]
    calibration: list[CalibrationBin]
    paths: list[CommonPath]
    path_count: int
    examples: list[Example]


class Purchases(BaseModel):
    features: list[str]
    shares: list[list[float]]  # [features][steps]: of all cases


class Evaluation(BaseModel):
    metric: Literal["auroc", "accuracy"]
    chosen: str
    label: str
    classes: list[str]
    budget: float
    priced: bool
    has_penalties: bool
    has_images: bool
    confidence: float | None
    validation_cases: int  # those that the choices were made on
    test_cases: int
    sampled_cases: int  # behind priced curves, shared-predictor scores, hit rates and paths
    figures: dict[str, Figures]
    curves: dict[str, Curve]
    purchases: dict[str, Purchases]
    headline: Headline
    behaviour: Behaviour

    @property
    def best_adaptive(self) -> str:
        """On validation cases. Its purchases are worth showing even where the fixed list won."""
        objectives = {
            name: figures.validation_objective
            for name, figures in self.figures.items()
            if name != BASELINE and figures.validation_objective is not None
        }
        return min(objectives, key=objectives.__getitem__)

    @staticmethod
    def load(cell_folder: Path) -> "Evaluation":
        return Evaluation.model_validate_json((cell_folder / DETAILS_FILE).read_bytes())

    def write_details(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    def write_metrics(self, path: Path) -> None:
        policy = self.headline.policy
        assert policy.point is not None
        metrics = {
            "metric": self.metric,
            "chosen": self.chosen,
            "methods": {name: _flat(dict(figures)) for name, figures in self.figures.items()},
            "operating_point": _flat(
                {
                    "budget": policy.point.budget,
                    "confidence": policy.point.confidence,
                    "score": policy.score.mean,
                    "mean_spent": policy.spent.mean,
                    "fixed_list_score": self.headline.fixed_list.score.mean,
                    "fixed_list_mean_spent": self.headline.fixed_list.spent.mean,
                }
            ),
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
