"""Methods' scores and spends by budget: as a saved policy keeps them, as a frame and as a plot."""

import io
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.tasks import METRIC_NAMES
from afa.metrics.scores import Outcomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE_COLUMNS = {"method": pl.String, "budget": float, "score": float, "spent": float}


@dataclass(frozen=True, eq=False)
class Curves(Part, kind="curves"):
    schema: Schema
    cases: int
    methods: list[str]
    budgets: list[float]
    scores: np.ndarray  # [methods, budgets]
    spent: np.ndarray  # [methods, budgets]

    @staticmethod
    def of(found: dict[str, Outcomes], budgets: list[float]) -> "Curves":
        first = next(iter(found.values()))
        scores = np.stack([outcomes.scores() for outcomes in found.values()])
        spent = np.stack([outcomes.spent.mean(axis=0) for outcomes in found.values()])
        return Curves(first.schema, len(first.labels), list(found), budgets, scores, spent)

    def frame(self) -> pl.DataFrame:
        """With the columns of `curves.csv`."""
        names = np.repeat(self.methods, len(self.budgets))
        budgets = np.tile(self.budgets, len(self.methods))
        return pl.DataFrame(
            [names, budgets, self.scores.ravel(), self.spent.ravel()], CURVE_COLUMNS
        )

    def figure(self, marked: str) -> "Figure":
        from matplotlib import colormaps
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.4, 3.8), layout="constrained")
        axes = figure.subplots()
        pairs = colormaps["tab20"](np.arange(20))  # the usual ten colours would repeat
        axes.set_prop_cycle(color=[*pairs[::2], *pairs[1::2]])
        for name, scores, spent in zip(self.methods, self.scores, self.spent, strict=True):
            width = 2.5 if name == marked else 1.2
            axes.plot(spent, scores, marker="o", markersize=3, linewidth=width, label=name)
        spend = "Mean spend" if self.schema.priced else "Mean number of features"
        axes.set(xlabel=f"{spend} per case", ylabel=METRIC_NAMES[self.schema.metric])
        axes.set_title(f"At each budget, on {self.cases:,} cases", loc="left")
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
        # So a notebook shows it, though pyplot has never been imported.
        figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]
        return figure


def _png(figure: "Figure") -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()
