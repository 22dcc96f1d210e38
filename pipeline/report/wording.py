"""Numbers as the report words them."""

import shlex
from dataclasses import dataclass
from statistics import mean, stdev

from afa.choosing.selection import FIXED_LIST, FIXED_PANEL, FLOWCHART, STOPPED_LIST, TWO_STEP_LIST
from afa.core.tasks import METRIC_NAMES
from afa.metrics.intervals import Interval
from afa.metrics.results import Evaluation, RoundsRow

UNITS = {"tables": ("tests", "patients"), "images": ("patches", "images")}
MOST_NAMED = 20
TITLES = {
    FIXED_LIST: "Fixed list",
    STOPPED_LIST: "Stopped list",
    FIXED_PANEL: "Fixed panel",
    TWO_STEP_LIST: "Fixed two-step list",
    FLOWCHART: "Flowchart",
}


@dataclass(frozen=True)
class Wording:
    evaluation: Evaluation

    @property
    def metric(self) -> str:
        return METRIC_NAMES[self.evaluation.metric]

    @property
    def things(self) -> str:
        return UNITS[self.evaluation.modality][0]

    @property
    def cases(self) -> str:
        return UNITS[self.evaluation.modality][1]

    @property
    def spend(self) -> str:
        return "Mean spend" if self.evaluation.priced else f"Mean number of {self.things}"

    def score(self, value: float, sign: str = "") -> str:
        if self.evaluation.metric != "accuracy":
            return _minus(f"{value:{sign}z.3f}")
        return _minus(f"{100 * value:{sign}z.1f}") + ("" if sign else "%")

    def money(self, value: float, sign: str = "") -> str:
        if not self.evaluation.priced:
            return _minus(f"{value:{sign}z,.1f}")
        return _minus(f"{value:{sign}z,.{2 if self.evaluation.budget >= 1 else 4}f}")

    def score_interval(self, found: Interval, sign: str = "") -> str:
        least = found.low if self.evaluation.numbers else 0
        low, high = (found.low, found.high) if sign else (max(found.low, least), min(found.high, 1))
        return _span(self.score(low, sign), self.score(high, sign))

    def money_interval(self, found: Interval, sign: str = "") -> str:
        return _span(self.money(found.low, sign), self.money(found.high, sign))

    def number(self, value: float) -> str:
        """In the unit of a label that is a number."""
        assert self.evaluation.numbers is not None
        return _minus(self.evaluation.numbers.written(value))

    def number_interval(self, found: Interval) -> str:
        return _span(self.number(found.low), self.number(found.high))

    def stop(self, level: float) -> str:
        if self.evaluation.numbers:
            return f"an interval of width {level:,.15g}"
        return f"{100 * level:g}% confidence"

    def over_seeds(self, scores: list[float]) -> str:
        scale, digits = (100, 2) if self.evaluation.metric == "accuracy" else (1, 4)
        spread = f" ± {scale * stdev(scores):.{digits}f}" if len(scores) > 1 else ""
        return f"{scale * mean(scores):.{digits}f}{spread}"

    def limits(self, budget: float, confidence: float | None) -> str:
        stop = "" if confidence is None else f", stopping at {self.stop(confidence)}"
        return f"a budget of {budget:,.15g}{stop}"

    def per_thousand(self, value: float, sign: str = "") -> str:
        """A share of the cases, or a spend per case, for 1,000 of them."""
        return _minus(f"{1000 * value:{sign}z,.{0 if self.evaluation.budget >= 1 else 1}f}")

    def per_thousand_interval(self, found: Interval) -> str:
        return _span(self.per_thousand(found.low), self.per_thousand(found.high))

    def share_interval(self, found: Interval) -> str:
        return _span(f"{found.low:.1%}", f"{found.high:.1%}")

    @property
    def positive(self) -> str:
        assert self.evaluation.positive is not None
        return f"“{self.evaluation.classes[self.evaluation.positive]}”"

    def way(self, row: RoundsRow) -> str:
        if row.method in TITLES and row.steps:
            return TITLES[row.method]
        if row.most_rounds is None:
            return "Unlimited rounds"
        return "1 round" if row.most_rounds == 1 else f"Up to {row.most_rounds} rounds"

    def way_note(self, row: RoundsRow) -> str:
        notes = ["one test at a time"] * (row.most_rounds is None)
        notes += [named(step) or "nothing" for step in row.steps[:1]]
        notes += [f"if in doubt, {named(step)}" for step in row.steps[1:] if step]
        if self.evaluation.aim != "cost":
            notes.append(self.limits(row.budget or 0, row.level))
        return "; ".join(notes)

    def duration(self, minutes: float) -> str:
        if minutes < 120:
            return f"{minutes:.0f} min"
        return f"{minutes / 60:.1f} h" if minutes < 48 * 60 else f"{minutes / 1440:,.1f} days"

    def duration_interval(self, found: Interval) -> str:
        return _span(self.duration(found.low), self.duration(found.high))

    def command(self, policy_folder: str) -> str:
        return shlex.join(["afa", "serve", policy_folder])


def named(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _span(low: str, high: str) -> str:
    return "" if low == high else f"{low} to {high}"


def _minus(number: str) -> str:
    return number.replace("-", "−")
