"""Running a saved policy on a labelled table, and measuring how it does."""

from collections.abc import Sequence

import numpy as np

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.method import Method
from afa.evaluation.validation.calibration import calibration_bins, forecasts
from afa.evaluation.validation.decided import run_policy
from afa.evaluation.validation.drift import compare_columns
from afa.evaluation.validation.flags import (
    Flag,
    calibration_flags,
    gravest_first,
    overlap_flags,
    size_flags,
)
from afa.evaluation.validation.labelled_table import read_labelled
from afa.evaluation.validation.net_benefit import decision_curve
from afa.evaluation.validation.numbers import number_calibration
from afa.evaluation.validation.performance import Performance
from afa.evaluation.validation.result import Validation
from afa.evaluation.validation.subgroup_flags import subgroup_flags
from afa.evaluation.validation.target import check_target
from afa.reading.tables.sources import TableSource
from afa.running.limits import within


def validate(
    method: Method,
    name: str,
    source: TableSource,
    *,
    label: str | None = None,
    by: str | Sequence[str] = (),
    budget: float | None = None,
) -> Validation:
    """`label` and `budget` default to the policy's. `by` names the columns that make subgroups."""
    return validate_cases(method, name, source, label, by, budget)[0]


def validate_cases(
    method: Method,
    name: str,
    source: TableSource,
    label: str | None,
    by: str | Sequence[str],
    budget: float | None,
) -> tuple[Validation, Cases]:
    method, budget = within(method, budget, None)
    schema, profile = method.schema, method.profile
    if not schema.columns:
        raise InputError(
            "this policy is for images, and only a policy for tables can be evaluated on a table; "
            "run it on images with `afa predict`"
        )
    table = read_labelled(schema, source, label, [by] if isinstance(by, str) else by)
    cases = table.cases
    decided = run_policy(method, budget, cases)
    overall = Performance.of(decided)

    flags: list[Flag] = []
    seen, columns = np.zeros(len(cases), dtype=bool), None
    if profile is not None:
        seen = profile.seen(cases.values)
        columns, flags = compare_columns(schema, profile, cases.values)
    flags += overlap_flags(profile, seen, cases.ids) + size_flags(decided)
    flags += calibration_flags(decided, overall) + subgroup_flags(decided, table.divisions)
    found = Validation(
        schema=schema,
        method=name,
        label=table.label,
        budget=budget,
        positive=decided.positive,
        threshold=decided.threshold,
        overall=overall,
        subgroups={
            division.column: {
                name: Performance.of(decided[division.members == index])
                for index, name in enumerate(division.names)
            }
            for division in table.divisions
        },
        calibration=number_calibration(decided)
        if schema.numbers
        else calibration_bins(*forecasts(decided)),
        decision_curve=decision_curve(decided),
        target=check_target(method, decided, seen),
        unlabelled=table.unlabelled,
        trained_on=None if profile is None else int(seen.sum()),
        new_rows=Performance.of(decided[~seen]) if seen.any() and not seen.all() else None,
        columns=columns,
        flags=gravest_first(flags),
        notes=table.notes + _stop_notes(method),
    )
    return found, cases


def _stop_notes(method: Method) -> list[str]:
    if method.width:
        return [f"Cases stop once their interval is no wider than {method.width:,.15g}."]
    if method.confidence:
        return [f"Cases stop once a class is {100 * method.confidence:g}% probable."]
    return []
