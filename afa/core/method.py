"""A method is a selector, the predictor that it decides by, and the rules that stop it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.intervals import Intervals, Narrow
from afa.core.parts import Part
from afa.core.rounds import RoundPlanner
from afa.core.schema import Schema
from afa.core.state import Predictor, Selector, StopRule
from afa.core.thresholds import Confidence, ProbabilityRule, SensitivityRule
from afa.core.trace import Trace
from afa.core.training_profile import TrainingProfile


@dataclass(frozen=True)
class CrossFitted(Part, kind="cross_fitted"):
    """What stands in for a method on the cases that it has learned from, having not seen them.

    It serves every validation case, and the training cases in `ids`. No saved policy has one.
    """

    selector: Selector
    predictor: Predictor
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))


@dataclass(frozen=True)
class Method(Part, kind="method"):
    schema: Schema
    selector: Selector
    predictor: Predictor
    confidence: float | None = None  # stop once the likeliest class is this probable
    price_rule: StopRule | None = None  # stop once no purchase is worth its price
    sensitivity_rule: SensitivityRule | None = None
    profile: TrainingProfile | None = None
    cross_fitted: CrossFitted | None = None  # if it has learned from validation cases
    rounds: RoundPlanner | None = None  # None for one feature at a time
    protocol: Part | None = None  # its flowchart: see `afa.protocol`
    intervals: Intervals | None = None  # of a number, once it is calibrated
    width: float | None = None  # stop once the interval is no wider
    curves: Part | None = None  # its own and the other methods': see `afa.evaluation.curves`
    default_budget: float | None = None  # with the stop level, the reported operating point

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        if "policy" in stored:  # format 1, whose price rule wraps the selector
            outer = stored.pop("policy")
            inner = getattr(outer, "wrapped", None)
            stored |= {"selector": inner, "price_rule": outer} if inner else {"selector": outer}
        return super().restore(stored, schema)

    @property
    def stop_rules(self) -> list[StopRule]:
        sure = None if self.stop_level is None else self.sure_at(self.stop_level)
        price_rule = None if self.rounds else self.price_rule  # a round is priced as a whole
        return [rule for rule in (sure, self.sensitivity_rule, price_rule) if rule]

    @property
    def stop_level(self) -> float | None:
        return self.width if self.intervals else self.confidence

    def sure_at(self, level: float) -> ProbabilityRule:
        """`level` is a confidence in a class, or the width of a number's interval."""
        return Narrow(self.intervals, level) if self.intervals else Confidence(level)

    @property
    def budgets_are_prefixes(self) -> bool:
        """Whether a smaller budget only cuts the full one's trace short."""
        return not self.schema.priced and self.rounds is None

    @property
    def budget(self) -> float:
        """What a case may spend unless it is told otherwise."""
        if self.sensitivity_rule:
            return self.sensitivity_rule.budget
        return self.schema.budget if self.default_budget is None else self.default_budget

    @property
    def threshold(self) -> float:
        """With two classes: the probability of the positive one from which it is decided."""
        if self.sensitivity_rule:
            return float(1 / (1 + np.exp(-self.sensitivity_rule.threshold)))
        return penalty_threshold(self.schema)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """[..., classes] → a class, or a number [...]."""
        if self.sensitivity_rule:
            return self.sensitivity_rule.decide(probabilities)
        return self.schema.task.decide(probabilities)

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        """Of deciding now: [..., classes] → [...]."""
        return (self.intervals or self.schema).expected_penalty(probabilities)

    def run(
        self,
        cases: Cases,
        budget: float | np.ndarray | None = None,
        given: np.ndarray | None = None,  # [width] or [cases, width]: known from the start
    ) -> Trace:
        return self._acquire(cases, budget, given, predict_last=False)

    def run_to_decisions(
        self,
        cases: Cases,
        budget: float | np.ndarray | None = None,
        given: np.ndarray | None = None,
    ) -> Trace:
        """Like `run`, but only the last probabilities count, which can spare the predictor."""
        read = self.stop_rules or self.rounds or getattr(self.selector, "reads_probabilities", True)
        return self._acquire(cases, budget, given, predict_last=not read)

    def stopping_at(self, level: float | None) -> "Method":
        """A confidence of 1 is never reached, though rounding can make a probability 1."""
        if self.intervals:
            return replace(self, width=level)
        return replace(self, confidence=None if level == 1 else level)

    def on_validation(self) -> "Method":
        """To be judged on `held_out` cases, none of which has fitted the weights that it meets."""
        if (other := self.cross_fitted) is None:
            return self
        return replace(self, selector=other.selector, predictor=other.predictor)

    def held_out(self, dataset: Dataset) -> Cases:
        """The cases on which `on_validation` is out of fold."""
        if self.cross_fitted is None or not len(self.cross_fitted.ids):
            return dataset.validation
        others = dataset.train[np.isin(dataset.train.ids, self.cross_fitted.ids)]
        return Cases.join([dataset.validation, others])

    def refitted(self, final: "Method") -> "Method":
        """`final`, which has also learned from validation cases, with this one standing in."""
        return replace(final, cross_fitted=CrossFitted(self.selector, self.predictor))

    def _acquire(
        self,
        cases: Cases,
        budget: float | np.ndarray | None,
        given: np.ndarray | None,
        predict_last: bool,
    ) -> Trace:
        return acquire(
            self.schema,
            self.selector,
            self.predictor,
            cases,
            self.budget if budget is None else budget,
            stop_rules=self.stop_rules,
            predict_last=predict_last,
            given=given,
            rounds=self.rounds,
        )


def penalty_threshold(schema: Schema) -> float:
    """With two classes: the positive one's probability from which it has the least penalty."""
    penalties, positive = schema.penalty_matrix, schema.positive_class
    false_alarm = penalties[1 - positive, positive] - penalties[1 - positive, 1 - positive]
    miss = penalties[positive, 1 - positive] - penalties[positive, positive]
    return float(np.clip(false_alarm / (false_alarm + miss), 0, 1)) if false_alarm + miss else 0.5
