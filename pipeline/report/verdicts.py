"""The two verdicts, in words."""

from dataclasses import dataclass

from afa.metrics.intervals import Interval
from afa.metrics.results import Evaluation
from afa.metrics.verdict import Comparison, Verdict
from pipeline.report.wording import Wording

ANSWERS: dict[Verdict, str] = {"pays": "Yes", "unclear": "Unclear", "does_not_pay": "No"}


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    title: str
    sentences: list[str]


def answers(evaluation: Evaluation) -> list[Answer]:
    return [_answer(evaluation, found) for found in (evaluation.stopping, evaluation.adapting)]


def _answer(evaluation: Evaluation, found: Comparison) -> Answer:
    stopping = found is evaluation.stopping
    question = "stopping early" if stopping else "adapting the order"
    own = "the stopped list" if stopping else "the adaptive method"
    other = "the fixed list" if stopping else "the stopped list"
    same = (
        "The stopped list hardly ever stops before its end."
        if stopping
        else "The best adaptive method follows one order for nearly everyone."
    )
    reasons = {
        "same": same,
        "worse": "That is clearly worse.",
        "dearer": "But it spends more.",
        "no_gain": "At the same spend, that rules out a gain worth having.",
        "chance": "It is not clearly better than deciding with no purchase.",
    }
    sentences = [*_sizes(evaluation, found, own, other), reasons.get(found.reason, "")]
    if found.cases_needed:
        sentences.append(
            f"It would take about {found.cases_needed:,} held-out {Wording(evaluation).cases} "
            f"to tell; there are {evaluation.test_cases:,}."
        )
    title = f"Does {question} pay? {ANSWERS[found.verdict]}"
    return Answer(found.verdict, title, [sentence for sentence in sentences if sentence])


def _sizes(evaluation: Evaluation, found: Comparison, own: str, other: str) -> list[str]:
    words, aim, gap = Wording(evaluation), evaluation.aim, found.equal_spend

    def money(difference: Interval) -> str:
        return _with_range(
            words.money(difference.value, "+"), words.money_interval(difference, "+")
        )

    if aim == "cost":
        return [
            f"Price plus penalty is {words.money(-found.quality)} per case with {own} and "
            f"{words.money(-gap.baseline_quality)} with {other}: {money(-gap.quality)}."
        ]
    name = "specificity near the target" if aim == "sensitivity" else words.metric
    points = aim == "sensitivity" or evaluation.metric == "accuracy"

    def quality(difference: Interval) -> str:
        scale, form, unit = (100, "+z.1f", " points") if points else (1, "+z.3f", "")
        mean, low, high = (
            f"{scale * x:{form}}" for x in (difference.value, difference.low, difference.high)
        )
        return _with_range(mean + unit, "" if low == high else f"{low} to {high}").replace("-", "−")

    unit, same = "" if evaluation.priced else f" {words.things}", found.equal_quality
    return [
        f"Spending {words.money(found.spent)}{unit} per case against {other}’s "
        f"{words.money(gap.baseline_spent)}, {own} changes {name} by {quality(gap.quality)}.",
        f"Aiming at equal quality, it changes spend by {money(same.spent)} from "
        f"{words.money(same.baseline_spent)}, and {name} by {quality(same.quality)}.",
    ][: 1 if same == gap else 2]


def _with_range(value: str, span: str) -> str:
    return f"{value} ({span})" if span else value
