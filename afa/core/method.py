"""What runs: a selector, the predictor that it decides by, and the rule that stops it."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.parts import Part
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.core.state import Predictor, RoundPlanner, Selector, StopRule
from afa.core.stop_rules import Confidence, Intervals, MarkedUp, Narrow, SensitivityRule
from afa.core.trace import Trace


@dataclass(frozen=True)
class Stopping(Part, kind="stopping"):
    """A case stops at the first of these limits that it meets."""

    budget: float | None = None  # unless the caller gives one; None for the schema's
    level: float | None = None  # a confidence in a class, or the width of a number's interval
    price: StopRule | None = None  # no purchase is worth its price
    rounds: RoundPlanner | None = None  # None for one feature at a time
    sensitivity: SensitivityRule | None = None  # far enough from the target's threshold
    markup: float = 0.0  # on each price that `price` weighs, to keep a mean budget


@dataclass(frozen=True)
class Method(Part, kind="method"):
    schema: Schema
    selector: Selector
    predictor: Predictor
    stop: Stopping = Stopping()
    intervals: Intervals | None = None  # of a number, once the predictor is calibrated

    @classmethod
    def of(cls, method: "Method") -> Self:
        """`method` itself if it is of this class; or else with only what runs."""
        if isinstance(method, cls):
            return method
        return cls(**{field.name: getattr(method, field.name) for field in fields(Method)})

    def stopping(self, **changes: Any) -> Self:
        """With these fields of `stop` changed."""
        return replace(self, stop=replace(self.stop, **changes))

    @property
    def stop_rules(self) -> list[StopRule]:
        stop = self.stop
        sure = None if stop.level is None else self.sure_at(stop.level)
        price = None if stop.rounds else stop.price  # a round is priced as a whole
        price = MarkedUp(price, stop.markup) if price and stop.markup else price
        return [rule for rule in (sure, stop.sensitivity, price) if rule]

    def sure_at(self, level: float) -> Narrow | Confidence:
        return Narrow(self.intervals, level) if self.intervals else Confidence(level)

    @property
    def budgets_are_prefixes(self) -> bool:
        """Whether a smaller budget only cuts the full one's trace short."""
        plans = self.stop.rounds or getattr(self.selector, "reads_budget", False)
        return not (self.schema.priced or plans)

    @property
    def budget(self) -> float:
        budget = self.schema.budget if self.stop.budget is None else self.stop.budget
        return max(budget, self.schema.least_budget)

    @property
    def threshold(self) -> float:
        """With two classes: the probability of the positive one from which it is decided."""
        if rule := self.stop.sensitivity:
            return float(1 / (1 + np.exp(-rule.threshold)))
        return penalty_threshold(self.schema)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """[..., classes] → a class, or a number [...]."""
        return (self.stop.sensitivity or self.schema.task).decide(probabilities)

    def expected_penalty(self, probabilities: np.ndarray) -> np.ndarray:
        """Of deciding now: [..., classes] → [...]."""
        return (self.intervals or self.schema.task).expected_penalty(probabilities)

    def run(
        self,
        cases: Cases,
        budget: float | np.ndarray | None = None,
        given: np.ndarray | None = None,  # [width] or [cases, width]: known from the start
        *,
        ends_only: bool = False,  # only the last probabilities count, which can spare the predictor
    ) -> Trace:
        rules, rounds = self.stop_rules, self.stop.rounds
        read = rules or rounds or getattr(self.selector, "reads_probabilities", True)
        return acquire(
            self.schema,
            self.selector,
            self.predictor,
            cases,
            self.budget if budget is None else budget,
            stop_rules=rules,
            predict_last=ends_only and not read,
            given=given,
            rounds=rounds,
        )


def penalty_threshold(schema: Schema) -> float:
    """With two classes: the positive one's probability from which it has the least penalty."""
    penalties, positive = schema.penalty_matrix, schema.positive_class
    false_alarm = penalties[1 - positive, positive] - penalties[1 - positive, 1 - positive]
    miss = penalties[positive, 1 - positive] - penalties[positive, positive]
    return float(np.clip(false_alarm / (false_alarm + miss), 0, 1)) if false_alarm + miss else 0.5


def broken_promise(method: Method, budget: float, confidence: float | None) -> str | None:
    """A sentence, if the policy promises a sensitivity and these limits are not its own."""
    rule = method.stop.sensitivity
    if rule is None:
        return None
    if to_units(budget) != to_units(rule.budget):
        cause = f"with a budget of {budget:.15g}; it was set for {rule.budget:.15g}"
    elif confidence not in (None, 1, method.stop.level):
        cause = f"when cases stop at a confidence of {confidence:g}"
    else:
        return None
    caught = method.schema.classes[rule.positive]
    return f"The promised sensitivity of {rule.promised:.1%} for {caught} no longer holds {cause}."
