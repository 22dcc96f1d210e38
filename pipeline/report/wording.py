"""Numbers and verdicts as the report words them."""

import shlex
from dataclasses import dataclass
from statistics import mean, stdev

from afa.evaluation.bootstrap import Estimate
from afa.evaluation.results import BASELINE, Evaluation

METHOD_NOTES = {
    "stage1": "imitates each case’s explanation ranking",
    "stage2": "stage 1, trained further on its own purchases",
    "refined": "stage 2, optimised for loss per money spent",
    "fixed_list": "the same order for everyone",
    "gdfs": "rival: greedy dynamic feature selection",
    "dime": "rival: estimated information gain per price",
    "exact_tree": "the optimal tree for binned training data",
    "random": "control: a random order",
    "oracle": "not achievable: its order is made from the true label",
    "all_features": "ordering everything, whatever the budget",
}


@dataclass(frozen=True)
class Answer:
    pays: bool
    title: str
    sentences: list[str]


@dataclass(frozen=True)
class Wording:
    evaluation: Evaluation

    @property
    def metric(self) -> str:
        return "AUROC" if self.evaluation.metric == "auroc" else "accuracy"

    @property
    def things(self) -> str:
        return "patches" if self.evaluation.has_images else "tests"

    @property
    def spend(self) -> str:
        return "Mean spend" if self.evaluation.priced else f"Mean number of {self.things}"

    def score(self, value: float, sign: str = "") -> str:
        if self.evaluation.metric == "auroc":
            return _minus(f"{value:{sign}z.3f}")
        return _minus(f"{100 * value:{sign}z.1f}") + ("" if sign else "%")

    def money(self, value: float, sign: str = "") -> str:
        if not self.evaluation.priced:
            return _minus(f"{value:{sign}z,.1f}")
        return _minus(f"{value:{sign}z,.{2 if self.evaluation.budget >= 1 else 4}f}")

    def score_interval(self, found: Estimate, sign: str = "") -> str:
        low, high = (found.low, found.high) if sign else (max(found.low, 0), min(found.high, 1))
        return _span(self.score(low, sign), self.score(high, sign))

    def money_interval(self, found: Estimate, sign: str = "") -> str:
        return _span(self.money(found.low, sign), self.money(found.high, sign))

    def over_seeds(self, scores: list[float]) -> str:
        scale, digits = (1, 4) if self.evaluation.metric == "auroc" else (100, 2)
        spread = f" ± {scale * stdev(scores):.{digits}f}" if len(scores) > 1 else ""
        return f"{scale * mean(scores):.{digits}f}{spread}"

    def limits(self, budget: float, confidence: float | None) -> str:
        stop = "" if confidence is None else f", stopping at {100 * confidence:g}% confidence"
        return f"a budget of {budget:,.15g}{stop}"

    def command(self, policy_folder: str) -> str:
        behaviour = self.evaluation.behaviour
        words = ["afa", "serve", policy_folder, "--budget", f"{behaviour.budget:.15g}"]
        if behaviour.confidence is not None:
            words += ["--confidence", str(behaviour.confidence)]
        return shlex.join(words)

    def answer(self) -> Answer:
        return self._cost_answer() if self.evaluation.has_penalties else self.quality_answer()

    def quality_answer(self) -> Answer:
        headline = self.evaluation.headline
        policy, fixed, everything = headline.policy, headline.fixed_list, headline.all_features
        verb = "spends" if self.evaluation.priced else "uses"
        unit = "" if self.evaluation.priced else f" {self.things}"
        sentences = [
            f"The policy {verb} {self.money(policy.spent.mean)}{unit} per case for "
            f"{self.metric} {self.score(policy.score.mean)}. "
            f"The best fixed list {verb} {self.money(fixed.spent.mean)} for "
            f"{self.score(fixed.score.mean)}, and ordering everything "
            f"{self.money(everything.spent.mean)} for {self.score(everything.score.mean)}."
        ]
        if self.evaluation.chosen == BASELINE:
            early = policy.point is not None and policy.point.confidence is not None
            sentences.append(
                "No adaptive order beat the fixed list on validation cases, so the policy is that "
                + ("list, stopped early once it is confident." if early else "list.")
            )
        saving = -fixed.spent_difference.mean / fixed.spent.mean if fixed.spent.mean else 0
        if headline.verdict == "does_not_pay":
            title = "Adapting does not pay here: it has no clear gain over a fixed list"
        elif headline.verdict == "trade_off":
            trade = (
                "spends less, but scored lower" if saving > 0 else "scores higher, but spent more"
            )
            title = f"No clear gain at equal quality: the policy {trade} than a fixed list"
        else:
            subject = "Stopping early" if self.evaluation.chosen == BASELINE else "Adapting"
            gain = (
                f"{saving:.0%} less spent than with the best fixed list, at equal quality"
                if fixed.spent_difference.high < 0
                else "better than the best fixed list, at no more spend"
            )
            title = f"{subject} pays: {gain}"
        return Answer(headline.verdict == "pays", title, sentences)

    def _cost_answer(self) -> Answer:
        figures = self.evaluation.figures
        own = figures[self.evaluation.chosen]
        assert own.mean_cost and own.cost_vs_fixed_list and own.cost_vs_all_features
        cost, gap = own.mean_cost.mean, own.cost_vs_fixed_list
        sentences = [
            f"Price plus penalty comes to {self.money(cost)} per case with the policy, "
            f"{self.money(cost - gap.mean)} with the best fixed list and "
            f"{self.money(cost - own.cost_vs_all_features.mean)} when ordering everything."
        ]
        if gap.high < 0:
            saving = -gap.mean / (cost - gap.mean)
            title = f"Adapting pays: {saving:.0%} less price plus penalty than the best fixed list"
            return Answer(True, title, sentences)
        reason = "it costs more than" if gap.low > 0 else "it has no clear gain over"
        if self.evaluation.chosen == BASELINE:
            sentences.append("The fixed list won on validation cases, so it is the saved policy.")
        return Answer(False, f"Adapting does not pay here: {reason} a fixed list", sentences)

    def target(self) -> str:
        """How the operating points were chosen."""
        headline = self.evaluation.headline
        source = (
            "your target"
            if headline.is_users_target
            else f"that of ordering everything, less a tolerance of {self._tolerance()}"
        )
        wanted = f"{self.metric} {self.score(headline.wanted)} ({source})"
        cases = f"{self.evaluation.validation_cases:,} validation cases"
        if headline.target == headline.wanted:
            text = f"Each has the cheapest limits that safely reach {wanted} on {cases}."
        else:
            text = (
                f"Within its budget the policy does not reach {wanted} on {cases}. Each has the "
                f"cheapest limits that reach {self.score(headline.target)} there instead: the "
                "policy’s best, less the tolerance."
            )
        point = headline.fixed_list.point
        if point and not point.reached:
            text += " The fixed list never gets there, so it is shown at its best."
        if headline.policy.score.high < headline.target:
            text += (
                " On held-out cases the policy fell clearly short of that: these limits are too "
                "tight. Choose them on more cases, or use the full budget."
            )
        if self.evaluation.has_penalties:
            text += " Neither buys what is not worth its price under your penalties."
        return text

    def _tolerance(self) -> str:
        tolerance = self.evaluation.headline.tolerance
        return f"{tolerance:g}" if self.metric == "AUROC" else f"{100 * tolerance:g} points"


def _span(low: str, high: str) -> str:
    return "" if low == high else f"{low} to {high}"


def _minus(number: str) -> str:
    return number.replace("-", "−")
