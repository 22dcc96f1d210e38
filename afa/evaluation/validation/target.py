"""Whether a table bears out the sensitivity that a policy was trained to keep."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from afa.core.method import Method
from afa.evaluation.validation.decided import Decided
from afa.evaluation.validation.flags import named_class
from afa.evaluation.validation.intervals import Interval, proportion
from afa.evaluation.validation.performance import rate_counts
from afa.running.limits import broken_promise


@dataclass(frozen=True)
class TargetCheck:
    target: float
    verdict: Literal["met", "unclear", "not_met"]
    sensitivity: Interval | None  # on the rows that the policy did not train on
    message: str


def check_target(method: Method, decided: Decided, seen: np.ndarray) -> TargetCheck | None:
    """`seen` [cases] marks training rows, which can bear out nothing."""
    schema, target = decided.schema, decided.schema.sensitivity
    if target is None or decided.positive is None:
        return None
    caught, positives = rate_counts(decided[~seen].confusion, decided.positive)["sensitivity"]
    found = proportion(caught, positives)
    goal = f"The target of {100 * target:g}% sensitivity"
    cases = f"cases with {named_class(schema, decided.positive)}"
    cases += " that it did not train on" if seen.any() else ""
    if found is None:
        return TargetCheck(
            target, "unclear", None, f"{goal} cannot be checked: the policy met no {cases}."
        )

    verdict: Literal["met", "unclear", "not_met"] = "unclear"
    finding = "is neither confirmed nor ruled out"
    if found.low >= target:
        verdict, finding = "met", "is borne out"
    elif found.high < target:
        verdict, finding = "not_met", "is not met"
    message = (
        f"{goal} {finding}: the policy caught {caught:,} of {positives:,} {cases}, or "
        f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%})."
    )
    if caveat := broken_promise(method, decided.budget, None):
        message += f" {caveat}"
    elif (rule := method.sensitivity_rule) and rule.promised < target:
        message += f" Training had too few such cases to promise more than {rule.promised:.1%}."
    return TargetCheck(target, verdict, found, message)
