"""Everything that a validation found, as metrics.json and as a notebook shows it."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.prices import to_units
from afa.core.schema import Label, Schema
from afa.metrics.baselines import Baselines
from afa.metrics.curves import Curves
from afa.metrics.drift import ColumnDrift
from afa.metrics.flags import Flag, named, named_class
from afa.metrics.formats import formats_for
from afa.metrics.intervals import Interval
from afa.metrics.measure import CalibrationBin, CurvePoint, Figures, Performance
from afa.metrics.notebook import paragraph, table
from afa.metrics.pooling import pooled
from afa.metrics.practice import PRACTICE
from afa.metrics.support import Support
from afa.metrics.sweeps import outcomes_at, sample_cases
from afa.metrics.target import TargetCheck

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_CASES = 5000
FIGURE_COLUMNS = {
    **dict.fromkeys(("column", "subgroup"), pl.String),
    "cases": pl.Int64,
    "figure": pl.String,
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
}


@dataclass(frozen=True)
class Validation:
    """It holds no row of the table."""

    schema: Schema
    method: str
    label: str | None  # as this table names it; None if it has no outcomes
    group: tuple[str, ...]  # the columns that tell whose rows repeat
    budget: float
    positive: int | None
    threshold: float | None
    overall: Performance
    subgroups: dict[str, dict[str, Performance]]  # by column, then value
    unlabelled: int
    trained_on: int | None  # None, like `columns`, for a policy without a training profile
    new_rows: Performance | None  # where only some rows were trained on: of the others
    columns: dict[str, ColumnDrift] | None
    flags: list[Flag]
    notes: list[str]  # warnings from reading the table
    # The rest needs outcomes.
    calibration: list[CalibrationBin] = field(default_factory=list)
    decision_curve: list[CurvePoint] = field(default_factory=list)
    target: TargetCheck | None = None
    support: Support | None = None  # where results are filled in
    baselines: Baselines = field(default_factory=Baselines)  # on `new_rows`, if there are such

    @property
    def remarks(self) -> list[str]:
        """The sentences that stand beside the scores, wherever those are shown."""
        remarks = [self.schema.caveat] if self.schema.caveat else []
        if self.support:
            remarks.append(self.support.assumption)
        if self.group:
            remarks.append(
                f"The table’s rows are of {self.overall.groups:,} patients, by "
                f"{' and '.join(map(named, self.group))}. All intervals allow for that."
            )
        return remarks

    def flags_of(self, column: str, subgroup: str) -> list[str]:
        place = column, subgroup
        return [flag.kind for flag in self.flags if (flag.column, flag.subgroup) == place]

    def metrics(self) -> dict[str, Any]:
        """Plain JSON values. The keys are public, and cannot change once released."""
        classes = self.schema.task.classes
        positive = None if self.positive is None else classes[self.positive]
        return {
            "method": self.method,
            "label": self.label,
            "classes": list(classes),
            "caveat": self.schema.caveat,
            "group": list(self.group),
            "threshold": self.threshold,
            "budget": self.budget,
            "unlabelled": self.unlabelled,
            "trained_on": self.trained_on,
            **_performance(self.overall, positive),
            "target": self.target and asdict(self.target) | {"positive": positive},
            PRACTICE: (practice := self.baselines.practice) and practice.metrics(_figures),
            "compared": {name: s.metrics(_figures) for name, s in self.baselines.scores.items()},
            "records": self.support and _records(self.support),
            "flags": [asdict(flag) for flag in self.flags],
            "notes": self.notes,
            "new_rows": self.new_rows and _performance(self.new_rows, positive),
            "subgroups": {
                column: {
                    name: _performance(found, positive) | {"flags": self.flags_of(column, name)}
                    for name, found in subgroups.items()
                }
                for column, subgroups in self.subgroups.items()
            },
            "columns": self.columns and {name: asdict(c) for name, c in self.columns.items()},
            "calibration": [asdict(point) for point in self.calibration],
            "decision_curve": [asdict(point) for point in self.decision_curve],
        }


def _performance(found: Performance, positive: Label | None) -> dict[str, Any]:
    each = {name: _figures(figures) for name, figures in found.classes.items()}
    return {
        "positive": positive,
        "cases": found.cases,
        "groups": found.groups,
        **_figures(found.figures),
        "confusion": found.confusion.tolist(),
        **({"by_class": each} if each else {}),
    }


def _records(support: Support) -> dict[str, Any]:
    return {k: asdict(v) if isinstance(v, Interval) else v for k, v in support.figures.items()}


def _figures(figures: Figures) -> dict[str, dict[str, float | None]]:
    undefined = dict.fromkeys(("value", "low", "high"))
    return {name: asdict(found) if found else dict(undefined) for name, found in figures.items()}


def curves_of(method: Method, name: str, most: float, cases: Cases) -> Curves:
    """At each budget up to `most`."""
    budgets = [*(b for b in method.schema.curve_budgets if to_units(b) < to_units(most)), most]
    draws = sample_cases(cases, CURVE_CASES).draws
    return pooled([Curves.of({name: outcomes_at(method, d, budgets)}, budgets) for d in draws])


class Assessment(dict[str, Any]):
    """What `policy.evaluate` returns: `afa evaluate`'s `metrics.json`, shown in a notebook."""

    def __init__(self, validation: Validation, method: Method, cases: Cases) -> None:
        super().__init__(validation.metrics())
        self._validation, self._method = validation, method
        self._cases = sample_cases(cases, CURVE_CASES)

    @property
    def figures(self) -> pl.DataFrame:
        """A row for each figure: of all cases, where `column` is null, and of each subgroup."""
        rows = [
            (column, subgroup, found.cases, name, *(vars(one).values() if one else [None] * 3))
            for column, subgroup, found in self._groups()
            for name, one in found.figures.items()
        ]
        return pl.DataFrame(rows, FIGURE_COLUMNS, orient="row")

    @property
    def curves(self) -> pl.DataFrame:
        """The policy's `score` and mean `spent` on this table, at each `budget`."""
        return self._curves.frame()

    def plot(self) -> "Figure":
        return self._curves.figure(self._validation.method)

    @cached_property
    def _curves(self) -> Curves:
        if self._validation.label is None:
            raise InputError("curves need outcomes, and this table has none")
        found = self._validation
        return curves_of(self._method, found.method, found.budget, self._cases)

    def _groups(self) -> list[tuple[str | None, str | None, Performance]]:
        found = self._validation
        subgroups = [(c, n, one) for c, own in found.subgroups.items() for n, one in own.items()]
        return [(None, None, found.overall), *subgroups]

    def _repr_html_(self) -> str:
        found, groups = self._validation, self._groups()
        header = [f"{c} = {n} ({g.cases:,})" if c else f"All ({g.cases:,})" for c, n, g in groups]
        if found.new_rows:
            header.insert(0, f"Not trained on ({found.new_rows.cases:,})")
            groups.insert(0, (None, None, found.new_rows))
        formats, rows = formats_for(found.schema.budget, found.schema.numbers), []
        for key in found.overall.figures:
            name = key
            if key == "sensitivity" and found.positive is not None:
                name += f" for {named_class(found.schema, found.positive)}"
            rows.append([name, *(formats[key].full(group.figures[key]) for *_, group in groups)])
        title = f"{found.method} with a budget of {found.budget:,.15g}, and 95% intervals."
        remarks = found.remarks + ([found.target.message] if found.target else [])
        remarks += [f"Warning: {flag.message}" for flag in found.flags]
        return paragraph(title) + table(["", *header], rows) + "".join(map(paragraph, remarks))
