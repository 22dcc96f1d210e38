"""Everything that a validation found, and its form in metrics.json."""

from dataclasses import asdict, dataclass
from typing import Any

from afa.core.schema import Schema
from afa.evaluation.validation.calibration import CalibrationBin
from afa.evaluation.validation.drift import ColumnDrift
from afa.evaluation.validation.flags import Flag
from afa.evaluation.validation.net_benefit import CurvePoint
from afa.evaluation.validation.performance import Figures, Performance
from afa.evaluation.validation.target import TargetCheck


@dataclass(frozen=True)
class Validation:
    """It holds no row of the table."""

    schema: Schema
    method: str
    label: str  # as this table names it
    budget: float
    positive: int | None
    threshold: float | None
    overall: Performance
    subgroups: dict[str, dict[str, Performance]]  # by column, then value
    calibration: list[CalibrationBin]
    decision_curve: list[CurvePoint]
    target: TargetCheck | None
    unlabelled: int
    trained_on: int | None  # None, like `columns`, for a policy without a training profile
    new_rows: Performance | None  # where only some rows were trained on: of the others
    columns: dict[str, ColumnDrift] | None
    flags: list[Flag]
    notes: list[str]  # warnings from reading the table

    def flags_of(self, column: str, subgroup: str) -> list[str]:
        place = column, subgroup
        return [flag.kind for flag in self.flags if (flag.column, flag.subgroup) == place]

    def metrics(self) -> dict[str, Any]:
        """Plain JSON values. The keys are public, and cannot change once released."""
        classes = () if self.schema.numbers else self.schema.classes
        return {
            "method": self.method,
            "label": self.label,
            "classes": list(classes),
            "positive": None if self.positive is None else classes[self.positive],
            "threshold": self.threshold,
            "budget": self.budget,
            "unlabelled": self.unlabelled,
            "trained_on": self.trained_on,
            **_performance(self.overall),
            "target": self.target and asdict(self.target),
            "flags": [asdict(flag) for flag in self.flags],
            "notes": self.notes,
            "new_rows": self.new_rows and _performance(self.new_rows),
            "subgroups": {
                column: {
                    name: _performance(found) | {"flags": self.flags_of(column, name)}
                    for name, found in subgroups.items()
                }
                for column, subgroups in self.subgroups.items()
            },
            "columns": self.columns and {name: asdict(c) for name, c in self.columns.items()},
            "calibration": [asdict(point) for point in self.calibration],
            "decision_curve": [asdict(point) for point in self.decision_curve],
        }


def _performance(found: Performance) -> dict[str, Any]:
    each = {name: _figures(figures) for name, figures in found.classes.items()}
    return {
        "cases": found.cases,
        **_figures(found.figures),
        "confusion": found.confusion.tolist(),
        **({"by_class": each} if each else {}),
    }


def _figures(figures: Figures) -> dict[str, dict[str, float | None]]:
    undefined = dict.fromkeys(("value", "low", "high"))
    return {name: asdict(found) if found else dict(undefined) for name, found in figures.items()}
