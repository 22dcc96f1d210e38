"""What was saved and why, and what the figures cannot show, in words for a head of department."""

import shlex
from dataclasses import dataclass
from itertools import groupby

from afa.choosing.selection import (
    BY_HAND,
    EVERYTHING,
    FIXED_LIST,
    FIXED_PANEL,
    FLOWCHART,
    STOPPED_LIST,
    TWO_STEP_LIST,
)
from afa.core.stop_rules import COVERAGE
from afa.metrics.behaviour import CommonPath
from afa.metrics.measure import Figures
from afa.metrics.practice import PRACTICE
from pipeline.report.wording import TITLES, Wording, named

LOW_SENSITIVITY = 0.8
FEW_ERRORS = 10


@dataclass(frozen=True)
class TableRow:
    method: str
    title: str
    note: str
    figures: Figures


class SavedPolicy(Wording):
    @property
    def title(self) -> str:
        things = self.things
        return {
            FIXED_LIST: f"Saved: one fixed list of {things} for everyone",
            STOPPED_LIST: f"Saved: one list of {things} for everyone, stopped when it is time",
            FIXED_PANEL: f"Saved: one set of {things} for everyone, ordered at once",
            TWO_STEP_LIST: f"Saved: one set of {things} for everyone, and a second if in doubt",
            FLOWCHART: "Saved: a flowchart that fits one page",
        }.get(self.evaluation.chosen, f"Saved: a policy that picks the next {things} case by case")

    def description(self) -> list[str]:
        evaluation, things, policy = self.evaluation, self.things, self.evaluation.policy
        listed = evaluation.lists.get(evaluation.chosen)
        sentences = []
        if evaluation.free_features:
            sentences.append(f"It starts from what is free: {named(evaluation.free_features)}.")
        paths = [path for path in evaluation.paths if path.features]
        idle = not paths and len(evaluation.paths) == evaluation.path_count
        if idle:
            sentences.append(f"It orders no {things}.")
        elif rounds := policy.most_rounds:
            times = "once" if rounds == 1 else f"at most {rounds} times"
            sentences.append(f"It orders {things} together, {times}.")
        if listed and not idle:
            lead = "Its list is" if policy.most_rounds else "It orders, in turn"
            sentences.append(f"{lead}: {named(listed)}.")
        elif paths:
            sentences.append(f"Its commonest path is: {_path(paths[0])}.")
        if evaluation.aim == "score":
            sentences.append(f"It runs with {self.limits(policy)}.")
        return [*sentences, *self._threshold(), self._why()]

    def _threshold(self) -> list[str]:
        evaluation = self.evaluation
        if (threshold := evaluation.policy.threshold) is None:
            return []
        sentences = [f"It decides {self.positive} from a probability of {100 * threshold:.3g}%."]
        if evaluation.sensitivity:
            like = "the validation ones" if evaluation.shift else "these"
            unit = " (one case of each group)" if evaluation.cohorts["validation"].groups else ""
            sentences.append(
                f"With 95% confidence that catches at least {100 * evaluation.sensitivity:g}% of "
                f"new {self.positive} cases like {like}, by the {evaluation.threshold_cases:,} "
                f"kept aside to set it{unit}."
            )
        return sentences

    def _why(self) -> str:
        chosen = self.evaluation.chosen
        if chosen in BY_HAND:
            return "On validation cases it cost no more than the best of the other methods."
        return {
            FIXED_LIST: "On validation cases the stopped list did not beat it beyond noise, nor "
            "did an adaptive method beat both.",
            STOPPED_LIST: "On validation cases it beat the fixed list, and no adaptive method "
            "beat both lists beyond noise."
            if self.evaluation.users_level is None
            else "On validation cases no adaptive method beat it beyond noise.",
        }.get(chosen, "On validation cases it beat the lists beyond noise.")

    def warnings(self) -> list[str]:
        evaluation, figures = self.evaluation, self.evaluation.policy.figures
        found = [evaluation.caveat] if evaluation.caveat else []
        caught = figures.get("sensitivity")
        told = evaluation.has_penalties or evaluation.sensitivity
        if caught and not told and caught.value < LOW_SENSITIVITY:
            found.append(
                f"It catches only {caught.value:.0%} of {self.positive} cases, as it was "
                "told nothing of what a miss costs. Train with --sensitivity, or with --penalties."
            )
        if caught and evaluation.sensitivity and caught.high < evaluation.sensitivity:
            found.append(
                f"On held-out cases it caught only {caught.value:.0%} of {self.positive} cases, "
                "clearly short of its target."
            )
        score = figures[evaluation.metric]
        if evaluation.aim == "score" and score and score.high < evaluation.target:
            cause = "they are too tight. Train on more cases, or run it with --confidence 1."
            if evaluation.shift:
                cause = "the limits are too tight, or these cases differ from the training ones."
            found.append(
                "On held-out cases it fell clearly short of the quality that its limits were set "
                f"for: {cause}"
            )
        if (coverage := figures.get("coverage")) and coverage.high < COVERAGE:
            found.append(f"Its 90% intervals held only {coverage.value:.1%} of held-out cases.")
        cost, nothing = figures.get("mean_cost"), evaluation.rows["no_purchase"].figures
        if cost and (untested := nothing["mean_cost"]) and untested.value < cost.value:
            found.append("On held-out cases, deciding with no purchase cost less than the policy.")
        if evaluation.absences and (asked := evaluation.absences.asked_for_it):
            found.append(
                f"It asks for {named(asked)} mainly to learn whether there is a result at all, "
                "which says more here than the result does. That may not hold in another hospital."
            )
        if disagreement := self._disagreement():
            found.append(f"Held-out cases {disagreement}. They only report, so the choice stands.")
        return found

    def _disagreement(self) -> str | None:
        evaluation, chosen = self.evaluation, self.evaluation.chosen
        stopping, adapting = evaluation.stopping.verdict, evaluation.adapting.verdict
        if chosen in BY_HAND:
            return None
        if chosen not in evaluation.lists:
            return None if adapting == "pays" else "do not confirm the gain over the stopped list"
        if adapting == "pays":
            return "favour the adaptive method, which validation cases did not clearly do"
        if chosen == FIXED_LIST and stopping == "pays":
            return "favour the stopped list, which validation cases did not clearly do"
        if chosen == STOPPED_LIST and stopping == "does_not_pay":
            return "show no gain from stopping itself"
        return None

    def rows(self) -> list[TableRow]:
        """The saved policy's comes first, and then the one to beat."""
        evaluation, rows = self.evaluation, []
        names = [evaluation.chosen, evaluation.best_adaptive, STOPPED_LIST, FIXED_LIST]
        for name in dict.fromkeys(names):
            row = evaluation.rows[name]
            notes = [name] * (name not in TITLES)
            notes += [self.limits(row)] * (evaluation.aim != "cost")
            notes += ["its best"] * (name in evaluation.short_of_target)
            rows.append(TableRow(name, TITLES.get(name, "Adaptive"), "; ".join(notes), row.figures))
        if practice := evaluation.baselines.practice:
            note = "what was really ordered"
            rows.insert(1, TableRow(PRACTICE, "Current practice", note, practice.figures))
        basis = "from what is free" if evaluation.free_features else "the same for everyone"
        everything, nothing = evaluation.rows[EVERYTHING], evaluation.rows["no_purchase"]
        return [
            *rows,
            TableRow(EVERYTHING, "Everything", "whatever the budget", everything.figures),
            TableRow(EVERYTHING, "No purchase", basis, nothing.figures),
        ]

    def lists(self) -> list[str]:
        return [
            f"The {TITLES[name].lower()} orders {named(features) or 'nothing'}."
            for name, features in self.evaluation.lists.items()
        ]

    def how_limited(self) -> str:
        evaluation = self.evaluation
        cases = f"{evaluation.validation_cases:,} validation cases"
        if evaluation.aim == "cost":
            return "Each may spend the whole budget, and aims at the least price plus penalty."
        if evaluation.aim == "sensitivity":
            return (
                f"Limits were picked on {cases} for low spend and high specificity. Each threshold "
                "was then set for the same sensitivity, on cases that nothing else had used."
            )
        source = (
            "your target" if evaluation.is_users_target else "nearly that of ordering everything"
        )
        wanted = f"{self.metric} {self.score(evaluation.wanted)} ({source})"
        if evaluation.target == evaluation.wanted:
            return f"Each has the cheapest limits that safely reach {wanted} on {cases}."
        return (
            f"Within its budget the policy does not reach {wanted} on {cases}. Each has the "
            f"cheapest limits that reach {self.score(evaluation.target)} there instead."
        )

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
        if numbers := evaluation.numbers:
            found.append(
                f"Extremes: a prediction lies from {self.error(numbers.means[0])} to "
                f"{self.error(numbers.means[-1])}, and an interval within the training range."
            )
        if evaluation.positive is not None:
            confusion, positive = evaluation.confusion, evaluation.positive
            if (missed := confusion[positive][1 - positive]) < FEW_ERRORS:
                found.append(
                    f"How rare a miss is, exactly: it rests on {missed} missed among "
                    f"{sum(confusion[positive]):,} {self.positive} cases."
                )
        return found

    def command(self, policy_folder: str) -> str:
        return shlex.join(["afa", "serve", policy_folder])


def _path(path: CommonPath) -> str:
    steps = zip(path.rounds or [1] * len(path.features), path.features, strict=True)
    rounds = groupby(steps, key=lambda step: step[0])
    return "; then ".join(named([name for _, name in together]) for _, together in rounds)
