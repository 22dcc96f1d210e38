"""What `policy.evaluate` returns."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import to_units
from afa.evaluation.curves import Curves
from afa.evaluation.notebook import paragraph, table
from afa.evaluation.scoring import measure, sample_cases
from afa.evaluation.validation.performance import Performance
from afa.evaluation.validation.result import Validation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_CASES = 5000
FIGURE_COLUMNS = {
    **dict.fromkeys(("column", "subgroup"), pl.String),
    "cases": pl.Int64,
    "figure": pl.String,
    **dict.fromkeys(("value", "low", "high"), pl.Float64),
}


class Assessment(dict[str, Any]):
    """The contents of `afa evaluate`'s `metrics.json`, which shows itself in a notebook."""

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
        most = self._validation.budget
        budgets = [b for b in self._method.schema.curve_budgets if to_units(b) < to_units(most)]
        outcomes = measure(self._method, self._cases, [*budgets, most])
        return Curves.of({self._validation.method: outcomes}, [*budgets, most])

    def _groups(self) -> list[tuple[str | None, str | None, Performance]]:
        found = self._validation
        subgroups = [(c, n, one) for c, own in found.subgroups.items() for n, one in own.items()]
        return [(None, None, found.overall), *subgroups]

    def _repr_html_(self) -> str:
        found, groups = self._validation, self._groups()
        header = [f"{c} = {n} ({g.cases:,})" if c else f"All ({g.cases:,})" for c, n, g in groups]
        rows = [
            [name]
            + [
                f"{one.value:,.3f} ({one.low:,.3f} to {one.high:,.3f})" if one else "–"
                for one in (group.figures[name] for *_, group in groups)
            ]
            for name in found.overall.figures
        ]
        title = f"{found.method} with a budget of {found.budget:,.15g}, and 95% intervals."
        remarks = [found.target.message] if found.target else []
        remarks += [f"Warning: {flag.message}" for flag in found.flags]
        return paragraph(title) + table(["", *header], rows) + "".join(map(paragraph, remarks))
