"""What was saved and why, and what the figures cannot show, in words for a head of department."""

from dataclasses import dataclass
from itertools import groupby

from afa.core.intervals import COVERAGE
from afa.evaluation.results import (
    EVERYTHING,
    FIXED_LIST,
    STOPPED_LIST,
    CommonPath,
    Evaluation,
    Standing,
)
from pipeline.report.wording import Wording, named

LOW_SENSITIVITY = 0.8
FEW_ERRORS = 10


@dataclass(frozen=True)
class Row:
    title: str
    note: str
    kind: str  # a class in the style sheet
    standing: Standing
    saved: bool = False


@dataclass(frozen=True)
class SavedPolicy:
    evaluation: Evaluation

    @property
    def _words(self) -> Wording:
        return Wording(self.evaluation)

    @property
    def title(self) -> str:
        things = self._words.things
        return {
            FIXED_LIST: f"Saved: one fixed list of {things} for everyone",
            STOPPED_LIST: f"Saved: one list of {things} for everyone, stopped when it is time",
        }.get(self.evaluation.chosen, f"Saved: a policy that picks the next {things} case by case")

    def description(self) -> list[str]:
        evaluation, things = self.evaluation, self._words.things
        listed = evaluation.headline.lists.get(evaluation.chosen)
        sentences = []
        if evaluation.free_features:
            sentences.append(f"It starts from what is free: {named(evaluation.free_features)}.")
        if rounds := evaluation.most_rounds:
            times = "once" if rounds == 1 else f"at most {rounds} times"
            sentences.append(f"It orders {things} together, {times}.")
        if listed:
            lead = "Its list is" if rounds else "It orders, in turn"
            sentences.append(f"{lead}: {named(listed)}.")
        elif listed is None:
            paths = [path for path in evaluation.behaviour.paths if path.features]
            sentences += [f"Its commonest path is: {_path(path)}." for path in paths[:1]]
        else:
            sentences.append(f"It orders no {things}.")
        if evaluation.headline.aim == "score":
            policy = evaluation.policy
            limits = self._words.limits(policy.budget or 0, policy.confidence)
            sentences.append(f"It runs with {limits}.")
        return [*sentences, *self._threshold(), self._why()]

    def _threshold(self) -> list[str]:
        errors, promise = self.evaluation.policy.errors, self.evaluation.headline.promise
        if errors is None or errors.threshold is None:
            return []
        positive = self._words.positive
        sentences = [f"It decides {positive} from a probability of {100 * errors.threshold:.3g}%."]
        if promise:
            unit = (
                " (one case of each group)" if self.evaluation.cohorts["validation"].groups else ""
            )
            sentences.append(
                f"With 95% confidence that catches at least {100 * promise.target:g}% of new "
                f"{positive} cases like these, by the {promise.positives:,} kept aside to set "
                f"it{unit}."
            )
        return sentences

    def _why(self) -> str:
        return {
            FIXED_LIST: "On validation cases the stopped list did not beat it beyond noise, nor "
            "did an adaptive method beat both.",
            STOPPED_LIST: "On validation cases it beat the fixed list, and no adaptive method "
            "beat both lists beyond noise."
            if self.evaluation.confidence is None
            else "On validation cases no adaptive method beat it beyond noise.",
        }.get(self.evaluation.chosen, "On validation cases it beat the lists beyond noise.")

    def warnings(self) -> list[str]:
        evaluation = self.evaluation
        found = [evaluation.caveat] if evaluation.caveat else []
        headline, policy = evaluation.headline, evaluation.policy
        errors = policy.errors
        if (
            errors
            and not (evaluation.has_penalties or headline.promise)
            and errors.sensitivity.mean < LOW_SENSITIVITY
        ):
            found.append(
                f"It catches only {errors.sensitivity.mean:.0%} of {self._words.positive} cases, "
                "as it was told nothing of what a miss costs. Train with --positive and "
                "--sensitivity, or with --penalties."
            )
        if headline.aim == "score" and policy.score.high < headline.target:
            found.append(
                "On held-out cases it fell clearly short of the quality that its limits were set "
                "for: they are too tight. Train on more cases, or run it with --confidence 1."
            )
        if policy.fit and (coverage := policy.fit.coverage) and coverage.high < COVERAGE:
            found.append(f"Its 90% intervals held only {coverage.mean:.1%} of held-out cases.")
        nothing = headline.no_purchase.cost
        if policy.cost and nothing and policy.spent.mean > 0 and nothing.mean < policy.cost.mean:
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
        chosen, headline = self.evaluation.chosen, self.evaluation.headline
        if chosen not in headline.lists:
            confirmed = headline.adapting.verdict == "pays"
            return None if confirmed else "do not confirm the gain over the simpler stopped list"
        if headline.adapting.verdict == "pays":
            return "favour the adaptive method, which validation cases did not clearly do"
        if chosen == FIXED_LIST and headline.stopping.verdict == "pays":
            return "favour the stopped list, which validation cases did not clearly do"
        if chosen == STOPPED_LIST and headline.stopping.verdict == "does_not_pay":
            return "show no gain from stopping itself"
        return None

    def rows(self) -> list[Row]:
        evaluation, words, headline = self.evaluation, self._words, self.evaluation.headline
        titles = {
            evaluation.best_adaptive: ("Adaptive", "policy"),
            STOPPED_LIST: ("Stopped list", "stopped"),
            FIXED_LIST: ("Fixed list", "fixed"),
        }
        rows = []
        for name, (title, kind) in titles.items():
            standing = headline.standings[name]
            limits = words.limits(standing.budget or 0, standing.confidence)
            notes = [name] * (kind == "policy") + [limits] * (headline.aim != "cost")
            note = "; ".join(notes + ["its best"] * (not standing.reached))
            rows.append(Row(title, note, kind, standing, name == evaluation.chosen))
        basis = "from what is free" if evaluation.free_features else "the same for everyone"
        return [
            *rows,
            Row(
                "Everything",
                "whatever the budget",
                "everything",
                headline.standings[EVERYTHING],
            ),
            Row("No purchase", basis, "everything", headline.no_purchase),
        ]

    def lists(self) -> list[tuple[str, str]]:
        titles = {FIXED_LIST: "The fixed list", STOPPED_LIST: "The stopped list"}
        listed = self.evaluation.headline.lists
        return [(titles[name], named(names) or "nothing") for name, names in listed.items()]

    def limits(self) -> str:
        """How the limits were chosen."""
        headline, words = self.evaluation.headline, self._words
        cases = f"{self.evaluation.validation_cases:,} validation cases"
        if headline.aim == "cost":
            return "Each may spend the whole budget, and aims at the least price plus penalty."
        if headline.aim == "sensitivity":
            return (
                f"Limits were picked on {cases} for low spend and high specificity. Each threshold "
                "was then set for the same sensitivity, on cases that nothing else had used."
            )
        source = "your target" if headline.is_users_target else "nearly that of ordering everything"
        wanted = f"{words.metric} {words.score(headline.wanted)} ({source})"
        if headline.target == headline.wanted:
            return f"Each has the cheapest limits that safely reach {wanted} on {cases}."
        return (
            f"Within its budget the policy does not reach {wanted} on {cases}. Each has the "
            f"cheapest limits that reach {words.score(headline.target)} there instead."
        )

    def unknowns(self) -> list[str]:
        evaluation, words = self.evaluation, self._words
        found = [
            f"How it does in another hospital, a later year or a subgroup: the held-out "
            f"{words.cases} come from the same data as the training ones."
            + (" Check with `afa evaluate`." if evaluation.modality == "tables" else ""),
            "Whether anyone fares better: no decision was acted on, and the harm of waiting, "
            "discomfort and other uses of a result are not counted.",
        ]
        if (unavailable := evaluation.cohorts["test"].unavailable) > 0:
            found.append(
                f"What the missing results ({unavailable:.1%} of all) would have said: an empty "
                "cell counts as a test that cannot be had, and costs nothing."
            )
        if numbers := evaluation.numbers:
            found.append(
                f"Extremes: a prediction lies from {words.number(numbers.means[0])} to "
                f"{words.number(numbers.means[-1])}, and an interval within the training rows’ "
                f"{words.number(numbers.least)} to {words.number(numbers.most)}."
            )
        if evaluation.positive is not None:
            confusion, positive = evaluation.behaviour.confusion, evaluation.positive
            if (missed := confusion[positive][1 - positive]) < FEW_ERRORS:
                found.append(
                    f"How rare a miss is, exactly: it rests on {missed} missed among "
                    f"{sum(confusion[positive]):,} {words.positive} cases."
                )
        return found


def _path(path: CommonPath) -> str:
    steps = zip(path.rounds or [1] * len(path.features), path.features, strict=True)
    rounds = groupby(steps, key=lambda step: step[0])
    return "; then ".join(named([name for _, name in together]) for _, together in rounds)
