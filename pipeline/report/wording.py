"""A run's figures and its two verdicts, in the report's words."""

from dataclasses import dataclass
from functools import cached_property
from statistics import mean, stdev

from afa.choosing.selection import FIXED_LIST, FIXED_PANEL, FLOWCHART, STOPPED_LIST, TWO_STEP_LIST
from afa.core.tasks import METRIC_NAMES
from afa.metrics.formats import PERCENT, Format, formats_for
from afa.metrics.results import Evaluation, RoundsRow, Row
from afa.metrics.verdict import Comparison, Verdict
from pipeline.report.baselines import against

MOST_NAMED = 20
TITLES = {
    FIXED_LIST: "Fixed list",
    STOPPED_LIST: "Stopped list",
    FIXED_PANEL: "Fixed panel",
    TWO_STEP_LIST: "Fixed two-step list",
    FLOWCHART: "Flowchart",
}
ANSWERS: dict[Verdict, str] = {"pays": "Yes", "unclear": "Unclear", "does_not_pay": "No"}
REASONS = {
    "worse": "That is clearly worse.",
    "dearer": "But it spends more.",
    "no_gain": "At the same spend, that rules out a gain worth having.",
    "chance": "It is not clearly better than deciding with no purchase.",
    "unsupported": "But the records cannot support that.",
}


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    title: str
    sentences: list[str]


class Wording:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.metric = METRIC_NAMES[evaluation.metric]
        self.metric_title = self.metric[0].upper() + self.metric[1:]
        images = evaluation.modality == "images"
        self.things, self.cases = ("patches", "images") if images else ("tests", "patients")
        self.spend = "Mean spend" if evaluation.priced else f"Mean number of {self.things}"
        positive = evaluation.positive
        self.positive = "" if positive is None else f"“{evaluation.classes[positive]}”"
        self.formats = formats = formats_for(evaluation.budget, evaluation.numbers)
        self.score, self.money = formats[evaluation.metric], formats["mean_spend"]
        self.error = formats["error"]  # a share of the cases, or in the unit of a number
        self.baselines = against(evaluation.baselines, formats, evaluation.support)
        self.per_thousand = Format(0 if evaluation.budget >= 1 else 1, scale=1000)

    def over_seeds(self, scores: list[float]) -> str:
        finer = Format(self.score.digits + 1, scale=self.score.scale)
        return finer(mean(scores)) + (f" ± {finer(stdev(scores))}" if len(scores) > 1 else "")

    def stop(self, level: float) -> str:
        if self.evaluation.numbers:
            return f"an interval of width {level:,.15g}"
        return f"{100 * level:g}% confidence"

    def limits(self, row: Row) -> str:
        stop = "" if row.level is None else f", stopping at {self.stop(row.level)}"
        return f"a budget of {row.budget:,.15g}{stop}"

    def rounds_title(self, row: RoundsRow) -> str:
        if row.method in TITLES and row.steps:
            return TITLES[row.method]
        if row.most_rounds is None:
            return "Unlimited rounds"
        return "1 round" if row.most_rounds == 1 else f"Up to {row.most_rounds} rounds"

    def rounds_note(self, row: RoundsRow) -> str:
        notes = ["one test at a time"] * (row.most_rounds is None)
        notes += [named(step) or "nothing" for step in row.steps[:1]]
        notes += [f"if in doubt, {named(step)}" for step in row.steps[1:] if step]
        if self.evaluation.aim != "cost":
            notes.append(self.limits(row))
        return "; ".join(notes)

    @cached_property
    def answers(self) -> list[Answer]:
        stopping = self._answer(
            self.evaluation.stopping,
            question="stopping early",
            own="the stopped list",
            other="the fixed list",
            same="The stopped list hardly ever stops before its end.",
        )
        adapting = self._answer(
            self.evaluation.adapting,
            question="adapting the order",
            own="the adaptive method",
            other="the stopped list",
            same="The best adaptive method follows one order for nearly everyone.",
        )
        return [stopping, adapting]

    def _answer(self, found: Comparison, question: str, own: str, other: str, same: str) -> Answer:
        sentences = self._sizes(found, own, other)
        if reason := (REASONS | {"same": same}).get(found.reason):
            sentences.append(reason)
        if found.cases_needed:
            sentences.append(
                f"It would take about {found.cases_needed:,} held-out {self.cases} to tell; there "
                f"are {self.evaluation.test_cases:,}."
            )
        return Answer(found.verdict, f"Does {question} pay? {ANSWERS[found.verdict]}", sentences)

    def _sizes(self, found: Comparison, own: str, other: str) -> list[str]:
        money, gap, same = self.money, found.equal_spend, found.equal_quality
        if self.evaluation.aim == "cost":
            return [
                f"Price plus penalty is {money(-found.quality)} per case with {own} and "
                f"{money(-gap.baseline_quality)} with {other}, a difference of "
                f"{money.difference.full(-gap.quality)}."
            ]
        name, change = self.metric, self.score.difference.full
        if self.evaluation.aim == "sensitivity":
            name, change = "specificity near the target", PERCENT.difference.full
        unit = "" if self.evaluation.priced else f" {self.things}"
        return [
            f"Spending {money(found.spent)}{unit} per case against {other}’s "
            f"{money(gap.baseline_spent)}, {own} changes {name} by {change(gap.quality)}.",
            f"Aiming at equal quality, it changes spend by {money.difference.full(same.spent)} "
            f"from {money(same.baseline_spent)}, and {name} by {change(same.quality)}.",
        ][: 1 if same == gap else 2]


def named(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
