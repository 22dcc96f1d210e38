"""What stands behind the page to sign: the choice, the two verdicts, rounds, and the unknowns."""

from typing import NamedTuple

from afa.choosing.selection import EVERYTHING, FIXED_LIST, STOPPED_LIST
from afa.metrics.formats import PERCENT, name_of
from afa.metrics.measure import Figures
from afa.metrics.results import NOTHING, RoundsRow
from afa.metrics.verdict import Comparison, Verdict
from pipeline.report.recommendation import Recommendation
from pipeline.report.wording import TITLES, listed

FEW_ERRORS = 10
ANSWERS: dict[Verdict, str] = {"pays": "Yes", "unclear": "Not shown", "does_not_pay": "No"}
SAME = {
    "stopping early": "The stopped list hardly ever stops before its end.",
    "adapting the order": "The best adaptive method follows one order for nearly everyone.",
}
REASONS = {
    "worse": "That is clearly worse.",
    "dearer": "But the limits for that amount gave it more money on the held-out cases.",
    "no_gain": "That rules out a gain worth having.",
    "chance": "It is not clearly better than ordering nothing.",
    "unsupported": "But the records cannot support that.",
}


class TableRow(NamedTuple):
    title: str
    note: str
    figures: Figures
    chosen: bool = False


class Answer(NamedTuple):
    verdict: Verdict
    title: str
    sentences: list[str]


class Evidence(Recommendation):
    def first_rows(self) -> list[TableRow]:
        """The policy, what it would replace, and doing without."""
        replaced = self._everything
        if practice := self.evaluation.baselines.practice:
            replaced = TableRow("Current practice", "its orders, read by a model", practice.figures)
        basis = "from what is free" if self.free else "one answer for all"
        basis *= not self.schema.always
        rows = [
            TableRow("The policy", "", self.policy.figures, chosen=True),
            replaced,
            TableRow(self.nothing.capitalize(), basis, self.evaluation.rows[NOTHING].figures),
        ]
        return rows[:2] if self.orders_nothing else rows

    @property
    def _everything(self) -> TableRow:
        figures = self.evaluation.rows[EVERYTHING].figures
        return TableRow(f"Every {self.thing}", "whatever the cap", figures)

    def other_rows(self) -> list[TableRow]:
        """The policy beside the methods that it was chosen from."""
        evaluation, rows = self.evaluation, []
        names = [evaluation.chosen, evaluation.best_adaptive, STOPPED_LIST, FIXED_LIST]
        for name in dict.fromkeys(names):
            row = evaluation.rows[name]
            notes = [name] * (name not in TITLES)
            notes += [self.limits(row)] * (not self.by_cost)
            notes += ["at its best, which falls short"] * (name in evaluation.short_of_target)
            title = TITLES.get(name, "Adaptive")
            rows.append(TableRow(title, "; ".join(notes), row.figures, name == evaluation.chosen))
        return rows + [self._everything] * bool(evaluation.baselines.practice)

    # The choice.

    @property
    def chosen_on(self) -> str:
        count, cohorts = self.evaluation.choice_cases, self.evaluation.cohorts
        if self.schema.sensitivity:
            return f"{count:,} training {self.cases} that its models had not learned from"
        total, which = cohorts["validation"].cases, f"validation {self.cases}"
        if count > total:
            total += cohorts["train"].cases
            which = f"training and {which}, by cross-validation"
        return f"{f'{count:,} of ' * (count < total)}the {total:,} {which}"

    def why(self) -> list[str]:
        evaluation, pays = self.evaluation, self.evaluation.adapting.verdict == "pays"
        sentences = [
            f"The choice was made on {self.chosen_on}. afa takes the method that is expected to do "
            "best under its own limits, or a simpler one if that is within one standard error.",
            self.how_limited(),
        ]
        if evaluation.chosen in TITLES and pays:
            sentences.append(
                f"The held-out {self.cases} favour an adaptive method, under the limits of the "
                "question below. They only report, so the choice stands."
            )
        elif evaluation.chosen not in TITLES and not pays:
            sentences.append(
                "A “Yes” below asks for more: a gain beyond noise on the held-out "
                f"{self.cases}. So the adaptive policy was the best bet, but is not shown to beat "
                "the stopped list."
            )
        return sentences

    def how_limited(self) -> str:
        evaluation = self.evaluation
        if most := self.schema.mean_budget:
            return f"Each has its best limits for a mean of at most {most:,.15g}{self.unit}."
        if self.by_cost:
            return "Each may spend up to the cap, and aims at the least price plus penalty."
        if self.schema.sensitivity:
            return (
                "Each has limits for low spend and high specificity, and a threshold that the "
                "validation cases set for the same sensitivity."
            )
        source = (
            "your target" if evaluation.is_users_target else "nearly that of ordering everything"
        )
        wanted = f"{self.metric} {self.score(evaluation.wanted)} ({source})"
        if evaluation.target == evaluation.wanted:
            return f"Each has the cheapest limits that safely reach {wanted} there."
        return (
            f"Within its cap the policy does not reach {wanted} there, so each has the cheapest "
            f"limits that reach {self.score(evaluation.target)}."
        )

    def lists(self) -> list[str]:
        """But for the chosen list, which is on the first page."""
        lists = self.evaluation.lists
        return [
            f"The {TITLES[name].lower()} orders {listed(features) or 'nothing'}."
            for name, features in lists.items()
            if features != lists.get(self.evaluation.chosen)
        ]

    # The two questions.

    def answers(self) -> list[Answer]:
        stopping, adapting = self.evaluation.stopping, self.evaluation.adapting
        return [
            self._answer(stopping, "stopping early", "the stopped list", "the fixed list"),
            self._answer(adapting, "adapting the order", "the adaptive method", "the stopped list"),
        ]

    def _answer(self, found: Comparison, question: str, own: str, other: str) -> Answer:
        sentences = [SAME[question] if found.reason == "same" else self._size(found, own, other)]
        sentences += filter(None, [REASONS.get(found.reason)])
        if found.cases_needed:
            sentences.append(
                f"It would take about {found.cases_needed:,} held-out {self.cases} to tell."
            )
        return Answer(found.verdict, f"Does {question} pay? {ANSWERS[found.verdict]}", sentences)

    def _size(self, found: Comparison, own: str, other: str) -> str:
        """Only the difference that settled the answer."""
        money = self.money.difference
        if self.by_cost:
            change = money.full(-found.equal_spend.quality)
            return f"Against {other}, {own} changes price plus penalty by {change} per {self.case}."
        name, form = self.metric, self.score
        if self.schema.sensitivity:
            name, form = "specificity near the target", PERCENT
        if found.reason == "cheaper":
            change = f"{money.full(found.equal_quality.spent)}{self.unit} per {self.case}"
            return f"With it and {other} held to the same {name}, {own} changes spend by {change}."
        return (
            f"If both are held to about {float(f'{found.spent:.2g}'):,g}{self.unit} per "
            f"{self.case}, {own} changes {name} by "
            f"{form.difference.full(found.equal_spend.quality)} against {other}."
        )

    # What another round is worth.

    def second_round(self) -> str:
        _, _, _, two, *_ = self.evaluation.by_rounds
        changes = [
            f"{name_of(key)} by {self.formats[key].difference.full(two.row_vs_fewer[key])}"
            for key in (["mean_cost"] if self.by_cost else ["mean_spend", self.schema.metric])
            if key in two.row_vs_fewer
        ]
        clear = "" if self._gains(two) else " That is no clear gain."
        return f"Against one round, a second changes {' and '.join(changes)}.{clear}"

    def _gains(self, row: RoundsRow) -> bool:
        """Whether it is clearly better than with fewer rounds."""
        gaps = row.row_vs_fewer
        if self.by_cost:
            return bool((cost := gaps.get("mean_cost")) and cost.high < 0)
        spend, score = gaps.get("mean_spend"), gaps.get(self.schema.metric)
        return bool((spend and spend.high < 0) or (score and score.low > 0))

    def rounds_rows(self) -> tuple[list[TableRow], list[str]]:
        """Those that add something, and the titles of the rest."""
        panel, _, one, two, *_ = self.evaluation.by_rounds
        shown, dropped = [], []
        for row in self.evaluation.by_rounds:
            title = {None: "Unlimited rounds", 1: "1 round"}.get(
                row.most_rounds, f"Up to {row.most_rounds} rounds"
            )
            title = TITLES[row.method] if row.steps else title
            basic = row is panel or row is two or (row is one and row.figures != panel.figures)
            if not (basic or row.chosen or self._gains(row)):
                dropped.append(title.lower())
                continue
            notes = [f"{row.rounds:.1f} used on average"] * (row.most_rounds != 1 and not row.steps)
            notes += [listed(step) or "nothing" for step in row.steps[:1]]
            notes += [f"if in doubt, {listed(step)}" for step in row.steps[1:] if step]
            notes += [self.limits(row)] * (not self.by_cost)
            shown.append(TableRow(title, "; ".join(notes), row.figures, row.chosen))
        return shown, dropped

    def unknowns(self) -> list[str]:
        """Those that depend on the data; the template has the others."""
        evaluation, found = self.evaluation, []
        if (unavailable := evaluation.cohorts["test"].unavailable) > 0:
            found.append(
                f"What the unavailable results ({unavailable:.1%} of all) would have said: such a "
                "test cannot be had, and costs nothing."
            )
        if evaluation.support:
            found.append(
                "Whether clinicians ordered tests on signs that the records do not hold, and that "
                "tell more of a result than the outcome does. Only testing patients at random can."
            )
        if numbers := self.schema.numbers:
            found.append(
                f"Extremes: a prediction lies from {self.error(numbers.means[0])} to "
                f"{self.error(numbers.means[-1])}, and an interval within the training range."
            )
        if self.positive:
            ill = evaluation.confusion[self.schema.positive_class]
            if (missed := ill[1 - self.schema.positive_class]) < FEW_ERRORS:
                found.append(
                    f"How rare a miss is, exactly: it rests on {missed} missed among "
                    f"{sum(ill):,} {self.positive} cases."
                )
        return found
