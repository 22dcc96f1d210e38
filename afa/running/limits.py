"""The budget, and the confidence or width, that a user asks a saved policy to keep."""

import warnings

from afa.core.errors import InputError
from afa.core.method import broken_promise
from afa.core.prices import MAX_MONEY, is_finite_number, to_units
from afa.core.saved_method import SavedMethod
from afa.reading.cells.spelling import listing


class SensitivityWarning(UserWarning):
    """The user's own limits void the sensitivity that the policy promises."""


def within(
    method: SavedMethod, budget: float | None, confidence: float | None, width: float | None = None
) -> tuple[SavedMethod, float]:
    """Check a user's limits; return the method and the budget to run with.

    Without any, the policy runs at its saved operating point. That point's budget was picked for
    its stop level, so with a level of the user's own a case may spend all that was trained for.
    """
    level, saved = _checked_level(method, confidence, width), method
    if confidence is not None or width is not None:
        promised = method.stop.sensitivity
        method = method.stopping(level=level, budget=promised.budget if promised else None)
    budget = method.budget if budget is None else _checked_budget(method, budget)
    if caveat := broken_promise(saved, budget, confidence):
        warnings.warn(caveat, SensitivityWarning, stacklevel=4)
    return method, budget


def _checked_level(
    method: SavedMethod, confidence: float | None, width: float | None
) -> float | None:
    task = method.schema.task
    levels = {"confidence": None if confidence == 1 else confidence, "width": width}
    level = levels.pop(task.level_name)
    for other, given in levels.items():
        if given is not None:
            raise InputError(f"a {task.name} policy stops at a {task.level_name}, not at a {other}")
    if confidence is not None and not (is_finite_number(confidence) and 0 < confidence <= 1):
        raise InputError(f"confidence must be above 0 and at most 1, not {confidence!r}")
    if width is not None and not (is_finite_number(width) and width > 0):
        raise InputError(f"width must be a number above 0, not {width!r}")
    return level


def _checked_budget(method: SavedMethod, budget: float) -> float:
    schema = method.schema
    if not (is_finite_number(budget) and budget >= 0):
        raise InputError(f"budget must be a number, 0 or more, not {budget!r}")
    if to_units(min(budget, MAX_MONEY)) < to_units(schema.least_budget):
        raise InputError(
            f"budget {budget} does not cover the tests that are always ordered, "
            f"{listing(schema.always)}; give at least {schema.least_budget:.15g}"
        )
    buys_everything = to_units(schema.budget) >= schema.price_list.total()
    if to_units(min(budget, 2 * MAX_MONEY)) > to_units(schema.budget) and not buys_everything:
        raise InputError(
            f"budget {budget} is above the {schema.budget:.15g} that this policy was trained "
            "for; lower it, or train with a higher budget"
        )
    return float(min(budget, schema.budget))
