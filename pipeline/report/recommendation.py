"""The page to sign: what to adopt, what it saves and harms, and the terms on which that holds."""

from functools import cached_property

from afa.choosing.selection import EVERYTHING
from afa.core.stop_rules import COVERAGE
from afa.metrics.formats import PERCENT, Format
from afa.metrics.intervals import Interval
from afa.metrics.measure import Figures
from afa.metrics.results import NOTHING
from afa.running.alerts import rules_in_words
from pipeline.report.wording import PER_THOUSAND, Wording, in_rounds, listed

LOW_SENSITIVITY = 0.8
MOST_PRICES, MOST_PENALTIES, MOST_RULES, MOST_FREE = 12, 6, 4, 6  # so that the page stays one sheet


class Recommendation(Wording):
    """Test cases can take the advice to adopt away. They never change which policy is stored."""

    @property
    def headline(self) -> str:
        if self.evaluation.withheld:
            return "No recommendation: the records cannot show how the policy would do"
        if self.orders_nothing:
            further = "further " * bool(self.schema.always)
            return f"No {further}{self.thing} was worth ordering for this question"
        return self._against_nothing or self._objection or f"Adopt {self.policy_name}"

    @property
    def adopts(self) -> bool:
        return self.headline.startswith("Adopt")

    @cached_property
    def _against_nothing(self) -> str | None:
        """The headline, where the purchases have not earned their price."""
        if self.orders_nothing:
            return None
        nothing, target = self.evaluation.rows[NOTHING], self.schema.sensitivity
        gains, gaps = [self.evaluation.gain_over_nothing], nothing.policy_vs_row
        caught, extra = nothing.figures.get("sensitivity"), gaps.get("mean_cost")
        extra = extra or gaps.get("false_alarms")
        if target and caught and extra and caught.value >= target:
            gains.append(-extra)  # the target is met without tests, so they must gain in the rest
        no_fewer_errors = all(found.value >= 0 for _, found in self._errors(gaps))
        if no_fewer_errors or any(gain.value <= 0 for gain in gains):
            return f"No recommendation: ordering {self.nothing} did as well as the policy"
        if any(gain.low <= 0 for gain in gains):
            return f"No recommendation: the policy is not shown to beat ordering {self.nothing}"
        return None

    @property
    def _objection(self) -> str | None:
        caught = self.policy.figures.get("sensitivity")
        if caught and caught.high < (self.schema.sensitivity or 0):
            return "Do not adopt: the policy clearly missed its sensitivity target"
        if self._subgroup_flags("misses_target"):
            return "Do not adopt: the policy clearly missed its sensitivity target in a subgroup"
        if self.evaluation.baselines.practice:
            practice = self.baselines[0]
            keys = ["mean_cost"] if self.by_cost else practice.keys
            if "better" not in map(practice.standing, keys):
                return "No recommendation: the policy is not shown to beat current practice"
        return None

    def _subgroup_flags(self, *kinds: str) -> list[str]:
        subgroups = (one for by in self.evaluation.subgroups.values() for one in by.values())
        return [flag.message for one in subgroups for flag in one.flags if flag.kind in kinds]

    def opening(self) -> list[str]:
        rows, practice = self.evaluation.rows, self.evaluation.baselines.practice
        if self.evaluation.withheld:
            return []
        if self._against_nothing:
            return self._against(f"ordering {self.nothing}", rows[NOTHING].policy_vs_row)
        if practice:
            return self._against("current practice", practice.differences)
        return [
            *self._against(f"ordering every {self.thing}", rows[EVERYTHING].policy_vs_row),
            "Current practice is not in the data; if it orders less, the saving is smaller.",
        ]

    def _against(self, other: str, gaps: Figures) -> list[str]:
        spend, cost, money = gaps["mean_spend"], gaps.get("mean_cost"), self.money
        harm = " and ".join(
            phrase.format(*self._change(found), positive=self.positive)
            for phrase, found in self._errors(gaps)
        )
        harm = harm if self.schema.numbers else f"per 1,000 {self.cases} it {harm}"
        saving = "spends an unknown amount"
        if spend and spend.value <= 0:
            saving = f"saves {money.full(-spend)}{self.unit} per {self.case}"
        elif spend:
            saving = f"costs {money.full(spend)}{self.unit} more per {self.case}"
        sentences = [f"Against {other}, the policy {saving}; {harm}."]
        if cost:
            total = " ".join(_more_or_less(cost, money, "more", "less", "about the same"))
            sentences.append(
                f"With errors counted at their penalties, a {self.case} costs {total}."
            )
        return sentences

    def _errors(self, gaps: Figures) -> list[tuple[str, Interval]]:
        """Each kind of error, with a phrase for its change."""
        phrases = {"error": "makes {} wrong decisions {}"}
        if self.schema.numbers:
            phrases = {"error": "its mean error is {} {}"}
        elif self.positive:
            phrases = {"missed": "misses {} {positive} cases {}"}
            phrases["false_alarms"] = "raises {} false alarms {}"
        return [(phrase, found) for key, phrase in phrases.items() if (found := gaps.get(key))]

    def _change(self, errors: Interval) -> tuple[str, str]:
        if self.schema.numbers:
            return _more_or_less(errors, self.error, "larger", "smaller", "about the same")
        return _more_or_less(errors, PER_THOUSAND, "more", "fewer", "about as many")

    def warnings(self) -> list[str]:
        evaluation, figures = self.evaluation, self.policy.figures
        found = [evaluation.caveat] if evaluation.caveat else []
        flags = self._subgroup_flags("misses_target") + self._subgroup_flags("worse_subgroup")
        found += flags[:3] + ["More subgroups are flagged on the next page."] * (len(flags) > 3)
        spend, most = figures["mean_spend"], self.schema.mean_budget
        if most and spend and spend.low > most:
            found.append(f"It clearly spent more than its mean budget of {most:,.15g}.")
        caught = figures.get("sensitivity")
        told = self.schema.has_penalties or self.schema.sensitivity
        if caught and not told and caught.value < LOW_SENSITIVITY:
            found.append(
                f"It catches only {caught.value:.1%} of {self.positive} cases, as it was "
                "told nothing of what a miss costs. Train with --sensitivity, or with --penalties."
            )
        score = figures[self.schema.metric]
        if evaluation.aim == "score" and not most and score and score.high < evaluation.target:
            cause = "they are too tight. Train on more cases, or run it with --confidence 1."
            if evaluation.shift:
                cause = "the limits are too tight, or these cases differ from the training ones."
            found.append(f"It fell clearly short of the quality that its limits aim at: {cause}")
        if (coverage := figures.get("coverage")) and coverage.high < COVERAGE:
            found.append(f"Its 90% intervals held only {coverage.value:.1%} of the held-out cases.")
        for name, amount in ((NOTHING, self.nothing), (EVERYTHING, "everything")):
            if (extra := evaluation.rows[name].policy_vs_row.get("mean_cost")) and extra.low > 0:
                found.append(f"With penalties counted, ordering {amount} clearly cost less.")
        if evaluation.chosen == evaluation.best_adaptive and evaluation.adapting.reason == "worse":
            found.append("On the held-out cases, one list for everyone did clearly better.")
        if evaluation.absences and (asked := evaluation.absences.asked_for_it):
            found.append(
                f"It asks for {listed(asked)} mainly to learn whether there is a result at all, "
                "which says more here than the result does. That may not hold in another hospital."
            )
        return found

    def terms(self) -> dict[str, str]:
        """By heading."""
        found = {
            "What it orders": " ".join(self._orders()),
            f"Who gets {self.nothing}": self._untested(),
            "How it decides": " ".join(self._threshold()),
            "Rules": self._rules(),
            "Alerts": self._alerts(),
            "Prices and cap": self._prices(),
            "Penalties": self._penalties(),
        }
        return {heading: text for heading, text in found.items() if text}

    def _orders(self) -> list[str]:
        evaluation, policy = self.evaluation, self.policy
        sentences = [f"It is {self.policy_name}."] * (not self.adopts and not self.orders_nothing)
        if free := listed(self.free, MOST_FREE):
            sentences.append(f"It starts from what is free: {free}.")
        if self.orders_nothing:
            return [*sentences, f"It orders {self.nothing}."]
        if rounds := policy.most_rounds:
            times = "once" if rounds == 1 else f"at most {rounds} times"
            sentences.append(f"It orders {self.things} together, {times}.")
        if features := evaluation.lists.get(evaluation.chosen):
            sentences.append(f"Its list is: {listed(features)}.")
        elif paths := [path for path in evaluation.paths if path.features]:
            path = "; then ".join(map(listed, in_rounds(paths[0])))
            sentences.append(f"Its commonest order is: {path}.")
        if policy.level is not None and policy.level != 1:
            sentences.append(f"It stops at {self.stop(policy.level)}.")
        return sentences

    def _untested(self) -> str:
        evaluation, untested = self.evaluation, self.evaluation.untested
        if self.orders_nothing:
            return ""
        if not untested.cases:
            return f"No held-out {self.case}."
        said = f"{untested.cases / evaluation.test_cases:.1%} of {self.cases}"
        positive = self.schema.positive_class
        if not self.positive or not (ill := sum(evaluation.confusion[positive])):
            return f"{said}."
        flagged, missed = (untested.confusion[positive][k] for k in (positive, 1 - positive))
        return (
            f"{said}, and {(flagged + missed) / ill:.1%} of the {ill:,} {self.positive} cases. Of "
            f"those, {flagged:,} were flagged all the same, and {missed:,} missed."
        )

    def _threshold(self) -> list[str]:
        evaluation = self.evaluation
        if (threshold := self.policy.threshold) is None:
            return []
        sentences = [f"It flags {self.positive} from a probability of {100 * threshold:.3g}%."]
        if self.schema.sensitivity:
            like = "the validation ones" if evaluation.shift else "these"
            if evaluation.subgroups:
                like += f", in each subgroup of {listed([*evaluation.subgroups])}"
            unit = " (one case of each group)" if evaluation.cohorts["validation"].groups else ""
            sentences.append(
                f"With 95% confidence that catches at least {100 * self.schema.sensitivity:g}% of "
                f"new {self.positive} cases like {like}, by the {evaluation.threshold_cases:,} "
                f"kept aside to set it{unit}."
            )
        return sentences

    @property
    def rules(self) -> list[str]:
        return rules_in_words(self.schema)

    @property
    def has_rule_list(self) -> bool:
        return len(self.rules) > MOST_RULES

    def _rules(self) -> str:
        if self.has_rule_list:
            return f"It keeps {len(self.rules):,} rules: see “The terms in full”."
        return " ".join(self.rules)

    def _alerts(self) -> str:
        if (alerts := self.policy.figures.get("alerts")) is None:
            return ""
        return (
            f"{PERCENT.full(alerts)} of {self.cases} go to a clinician, for a result that is "
            "critical or far from the training cases. The figures above count the policy’s own "
            "decision for them."
        )

    @property
    def has_price_table(self) -> bool:
        return self.schema.priced and len(self.for_sale) > MOST_PRICES

    def _prices(self) -> str:
        schema, sold, unit = self.schema, self.for_sale, self.unit
        cap = f"No {self.case} costs over {self.policy.budget:,.15g}{unit}"
        if not self.policy.budget:
            cap = f"Up to {schema.budget:,.15g}{unit} per {self.case} was allowed"
        elif self.policy.budget != schema.budget:
            cap += f", of the {schema.budget:,.15g} that were allowed"
        if schema.mean_budget:
            cap += f"; the mean is held to {schema.mean_budget:,.15g}"
        if not schema.priced:
            return f"No prices were given, so each of the {len(sold):,}{unit} counts 1. {cap}."
        prices = ", ".join(f"{one.name} {one.price:,.15g}" for one in sold)
        if self.has_price_table:
            prices = f"{len(sold):,} {self.things}, priced under “The terms in full”"
        fees = {one.group: f"{one.group} {one.group_fee:,.15g}" for one in sold if one.group_fee}
        paid = "in each round" if self.policy.most_rounds else "once"
        shared = f" Shared fees, paid {paid}: {listed([*fees.values()])}." * bool(fees)
        return f"{prices}.{shared} {cap}. Money is in the price list’s unit."

    @property
    def has_penalty_table(self) -> bool:
        rows = self.schema.penalties or ()
        return sum(bool(penalty) for row in rows for penalty in row) > MOST_PENALTIES

    def _penalties(self) -> str:
        if self.schema.numbers and (price := self.schema.numbers.error_price):
            return f"{price:,.15g} for each unit of error."
        if self.schema.penalties is None:
            return "None were given, so errors are not weighed against money."
        if self.has_penalty_table:
            return "See “The terms in full”."
        each = [
            f"{penalty:,.15g} for deciding {decided} when {true} is true"
            for true, row in zip(self.classes, self.schema.penalties, strict=True)
            for decided, penalty in zip(self.classes, row, strict=True)
            if penalty
        ]
        return "; ".join(each) + "."


def _more_or_less(
    change: Interval, form: Format, more: str, less: str, same: str
) -> tuple[str, str]:
    """Such as `2 more` and `(3 fewer to 8 more)`."""
    value, low, high = (
        f"{form(abs(number))} {less if number < 0 else more}"
        for number in (change.value, change.low, change.high)
    )
    value = same if form(change.value) == form(0) else value
    if change.low < 0 < change.high:
        return value, f"({low} to {high})"
    span = form.span(change if change.high > 0 else -change)
    return value, span and f"({span})"
