"""The budget, and the confidence or width, that a user asks a saved policy to keep."""

import warnings
from dataclasses import replace

from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.prices import MAX_MONEY, is_finite_number, to_units


class SensitivityWarning(UserWarning):
    """The user's own limits void the sensitivity that the policy promises."""


def within(
    method: Method, budget: float | None, confidence: float | None, width: float | None = None
) -> tuple[Method, float]:
    """Check a user's limits; return the method and the budget to run with.

    Without any, the policy runs at its saved operating point. That point's budget was picked for
    its stop level, so with a level of the user's own a case may spend all that was trained for.
    """
    level = _checked_level(method, confidence, width)
    if confidence is not None or width is not None:
        method = replace(method, default_budget=None)
    budget = method.budget if budget is None else _checked_budget(method, budget)
    if caveat := broken_promise(method, budget, confidence):
        warnings.warn(caveat, SensitivityWarning, stacklevel=4)
    if confidence is None and width is None:
        return method, budget
    return method.stopping_at(level), budget


def broken_promise(method: Method, budget: float, confidence: float | None) -> str | None:
    """A sentence, if the policy promises a sensitivity and these limits are not its own."""
    rule = method.sensitivity_rule
    if rule is None:
        return None
    if to_units(budget) != to_units(rule.budget):
        cause = f"with a budget of {budget:.15g}; it was set for {rule.budget:.15g}"
    elif confidence not in (None, 1, method.confidence):
        cause = f"when cases stop at a confidence of {confidence:g}"
    else:
        return None
    return f"The promised sensitivity of {rule.promised:.1%} no longer holds {cause}."


def _checked_level(method: Method, confidence: float | None, width: float | None) -> float | None:
    if method.schema.numbers:
        if confidence not in (None, 1):
            raise InputError(
                "this policy predicts a number, so it stops at the width of its interval, and not "
                "at a confidence"
            )
        if width is not None and not (is_finite_number(width) and width > 0):
            raise InputError(f"width must be a number above 0, not {width!r}")
        return width
    if width is not None:
        raise InputError("this policy decides a class, so it stops at a confidence, not at a width")
    if confidence is not None and not (is_finite_number(confidence) and 0 < confidence <= 1):
        raise InputError(f"confidence must be above 0 and at most 1, not {confidence!r}")
    return confidence


def _checked_budget(method: Method, budget: float) -> float:
    schema = method.schema
    if not (is_finite_number(budget) and budget >= 0):
        raise InputError(f"budget must be a number, 0 or more, not {budget!r}")
    buys_everything = to_units(schema.budget) >= schema.price_list.total()
    if to_units(min(budget, 2 * MAX_MONEY)) > to_units(schema.budget) and not buys_everything:
        raise InputError(
            f"budget {budget} is above the {schema.budget:.15g} that this policy was trained "
            "for; lower it, or train with a higher budget"
        )
    return float(min(budget, schema.budget))
