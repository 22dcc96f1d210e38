"""Values that are possible, but unlike those that the policy learned from.

A live value is queried. A batch is refused where a column has moved as a whole.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtrc

from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import FAR_SMALLER, TrainingProfile, rounded_quantiles
from afa.reading.cells.encoding import read_cases, unseen_cells
from afa.reading.cells.kinds import categories_of
from afa.reading.cells.missing import without
from afa.reading.cells.missing_codes import looks_like_code
from afa.reading.cells.possible_values import range_text, with_unit
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import MISSING_UNLESS_CATEGORY, listing, quote
from afa.reading.records.joined import derived_names
from afa.running.observations import encode_known

FEWEST_MOVED = 3  # one or two odd values are patients, or slips
ODD_SHARE = 0.1  # of a column's values; clearly more are no longer "a few"
CHANCE = 0.0011  # three odd values of three are clearly more
COMMON_SHARE = 0.02  # of a column's values, for a spelling


def unusual_values(method: SavedMethod, values: Mapping[str, Any]) -> dict[str, str]:
    """A question for each raw value that is far out, by column. Ask before they are recorded.

    Any columns may be given. An unreadable or impossible value raises `InputError`.
    """
    if method.profile is None:
        return {}
    stored, questions = encode_known(method.schema, values), {}
    for slot in np.flatnonzero(method.profile.far_out(stored[None])[0]).tolist():
        column = method.schema.columns[slot]
        questions[column.name] = (
            f"{column.name} of {with_unit(column, stored[slot])} is far from the training cases, "
            f"nine in ten of which lie within {_usual(method.profile, slot, column)}. Is it right?"
        )
    return questions


def read_checked(
    method: SavedMethod, table: RawTable, allow: str | Iterable[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """A batch's stored values [cases, width], and notes that quote none of them.

    The columns to `allow` are used as they are, however unlike the training cases.
    """
    profile, columns = method.profile, method.schema.columns
    names = [allow] if isinstance(allow, str) else allow
    if records := method.schema.records:  # afa computes the ages, so they have no other units
        names = [*derived_names(records, names, table), *filter(table.find, records.clocks)]
    allowed = {table.require(name, "it is to be allowed") for name in names}
    values, notes = read_cases(method.schema, table)
    if profile is None:
        return values, notes
    checked = np.array([table.find(column.heading) not in allowed for column in columns])
    _refuse_moved(profile, table, {int(s): columns[s] for s in np.flatnonzero(checked)}, values)

    def counted(odd: np.ndarray) -> str:
        where = listing(columns[slot].name for slot in np.flatnonzero(odd.any(axis=0)))
        return f"{odd.sum():,}, in {where}, first in row {table.rows[odd.any(axis=1).argmax()]}"

    far = profile.far_out(values)
    if profile.smallest is not None:  # formats 2 and 3 read such values as they always have
        no_result = far & checked & ~method.schema.critical(values)  # a glucose can be 999
        no_result[no_result] = [looks_like_code(float(value)) for value in values[no_result]]
        no_result |= (values < 0) & profile.never_negative & checked
        if no_result.any():
            values[no_result], far[no_result] = np.nan, False
            notes.append(
                "Warning: negative values or codes such as 999, of which training had none, count "
                f"as unavailable: {counted(no_result)}. If they are real, use --allow."
            )
    if far.any():
        notes.append(f"Warning: values far outside the training range: {counted(far)}.")
    return values, notes


def _refuse_moved(
    profile: TrainingProfile, table: RawTable, columns: dict[int, Column], values: np.ndarray
) -> None:
    problems = {}
    for slot, column in columns.items():
        unread, read = _unread(table, column, values[:, slot])
        problem = _other_spelling(profile, slot, column, unread, read)
        if problem := problem or other_units(profile, slot, column, read):
            problems[column.heading] = problem
    if not problems:
        return
    first, *others = problems
    also = f" Other columns have moved too: {listing(others)}." if others else ""
    raise InputError(
        f"{table.place(first)}: {problems[first]} To use the column as it is, name it with "
        f"--allow (`allow` in Python and JSON).{also}"
    )


def other_units(
    profile: TrainingProfile, slot: int, column: Column, values: np.ndarray
) -> str | None:
    """What shows that `values` [cases] are on another scale than in training, if anything does.

    Any part of the training population, however ill, lies within its extremes. A unit moves most
    values past them; or, where a long tail makes them wide, many values far past them.
    """
    # Later dates are expected, and a night shift has other hours.
    if column.kind != "numeric" or column.form == "hours" or np.isnan(profile.quantiles[slot, 0]):
        return None
    filled = values[~np.isnan(values)]
    low, high = profile.magnitudes[slot]
    # Zero is zero in any unit, so it counts only where training had nothing near it.
    counted = (filled != 0) | (profile.extremes[slot, 0] > 0)
    sizes = np.where(counted, np.abs(filled), np.nan)

    def most(odd: np.ndarray) -> bool:
        return _many(odd) and odd.sum() > counted.sum() / 2

    negative = (filled < 0) & (profile.extremes[slot, 0] >= 0)
    if _many(negative) if profile.never_negative[slot] else most(negative):
        moved = f"{negative.mean():.0%} of its values are negative"
    elif most(sizes < low) or _many(sizes < low / FAR_SMALLER):
        moved = f"{np.mean(sizes < low):.0%} of its values are far too small"
    elif most(sizes > high) or _many(sizes > 2 * high):
        moved = f"{np.mean(sizes > high):.0%} of its values are far too large"
    else:
        return None
    return (
        f"{moved}, as if in other units: nine in ten training cases lie within "
        f"{_usual(profile, slot, column)}. Convert them, and empty any codes for missing."
    )


def _many(odd: np.ndarray) -> bool:
    count = np.count_nonzero(odd)
    return bool(count >= FEWEST_MOVED and bdtrc(count - 1, len(odd), ODD_SHARE) <= CHANCE)


def _unread(table: RawTable, column: Column, values: np.ndarray) -> tuple[pl.Series, np.ndarray]:
    """The cells that say something which training does not know; and `values` without them."""
    name = table.require(column.heading, "the policy uses it")
    values = np.where(unseen_cells(table, name, column), np.nan, values)
    cells = table.with_missing(name, column.missing).cells(name).filter(np.isnan(values))
    return without(cells, MISSING_UNLESS_CATEGORY | {"-", "none"}).drop_nulls(), values


def _other_spelling(
    profile: TrainingProfile, slot: int, column: Column, unread: pl.Series, values: np.ndarray
) -> str | None:
    """An empty column is a test that cannot be had, and a new category beside the old is new."""
    read, shares = values[~np.isnan(values)], np.array(profile.category_shares[slot])
    pooled = np.array(column.categories) == RARE
    rare = shares[pooled].sum() if pooled.any() else 0.0  # training did not know these either
    if len(unread) < FEWEST_MOVED or rare ** len(unread) > CHANCE:
        return None
    if len(read) == 0 and len(unread) >= len(values) * (1 - profile.empty[slot]) / 2:
        known = f" The categories are {listing(column.categories)}." if column.categories else ""
        return f"none of its values can be read as in training. Write them as there.{known}"
    if not column.categories:
        return None
    filled = len(read) + len(unread)
    count, spelling = max((n, name) for name, n in categories_of(unread).items())
    expected = filled * shares * ~pooled
    found = np.bincount(read.astype(np.int64), minlength=len(expected))
    # What is new must be enough to stand for what has gone.
    replaced = len(unread) - rare * filled >= expected / 3
    vanished = (expected >= 2) & (found <= expected / 4) & replaced
    if count < max(FEWEST_MOVED, COMMON_SHARE * filled) or not vanished.any():
        return None
    gone = listing(column.categories[index] for index in np.flatnonzero(vanished))
    return (
        f"{quote(spelling)} is common here and did not occur in training, while {gone} has all but "
        "vanished. Spell the categories as in training."
    )


def _usual(profile: TrainingProfile, slot: int, column: Column) -> str | None:
    low, *_, high = rounded_quantiles(profile.quantiles[slot])
    return range_text(column, low, high)
