"""Columns whose values, or whose share of empty cells, have moved since training."""

from dataclasses import dataclass

import numpy as np

from afa.core.columns import Column
from afa.core.schema import Schema
from afa.core.training_profile import LEVELS, MOST_SUMMARISED, TrainingProfile, shares_at
from afa.evaluation.validation.flags import Flag, named
from afa.evaluation.validation.significance import FALSE_FLAG_RATE, share_is_lower
from afa.reading.tables.encoding import decode_value

# A share has moved when it differs by both of these, and by more than chance explains.
SMALLEST_EFFECT = 0.2  # Cohen's h: from 50% to 60%, or from 5% to 10%
SMALLEST_GAP = 0.03
SHOWN_LEVELS = [0, len(LEVELS) // 2, -1]  # 5%, the median and 95%


@dataclass(frozen=True)
class ColumnSummary:
    empty: float  # a category that training never saw counts as empty, as it does to the policy
    quantiles: list[float] | None  # at `SHOWN_LEVELS`; dates are days since 1970
    categories: dict[str, float] | None  # shares of the filled cells


@dataclass(frozen=True)
class ColumnDrift:
    training: ColumnSummary
    table: ColumnSummary
    moved_values: bool
    moved_empty: bool

    @property
    def moved(self) -> bool:
        return self.moved_values or self.moved_empty


def compare_columns(
    schema: Schema, profile: TrainingProfile, values: np.ndarray
) -> tuple[dict[str, ColumnDrift], list[Flag]]:
    """`values` is [cases, width]."""
    rate = FALSE_FLAG_RATE / (2 * schema.width)  # each column's values, and its empty cells
    drift, flags = {}, []
    for index, column in enumerate(schema.columns):
        filled = np.sort(values[~np.isnan(values[:, index]), index])
        before = _training_summary(column, profile, index)
        now = _summary(column, filled, len(values))
        shares, new_shares = _comparable_shares(profile, index, filled, now)
        summarised = round(min(profile.cases, MOST_SUMMARISED) * (1 - before.empty))
        moved = _most_moved(shares, summarised, new_shares, len(filled), rate)
        empties = np.array([before.empty]), profile.cases, np.array([now.empty]), len(values)
        moved_empty = _most_moved(*empties, rate) is not None
        drift[column.name] = ColumnDrift(before, now, moved is not None, moved_empty)
        if moved is not None:
            change = f"{new_shares[moved]:.0%} of values here, and {shares[moved]:.0%} in training"
            flags.append(_values_flag(column, profile.quantiles[index], moved, change))
        if moved_empty:
            state = "empty or an unknown category" if column.categories else "empty"
            message = (
                f"{named(column.name)} is {state} in {now.empty:.0%} of cases here, and in "
                f"{before.empty:.0%} in training."
            )
            flags.append(Flag("moved_empty", message, column.name))
    return drift, flags


def written_value(column: Column, value: float) -> str:
    """A quantile of a column of numbers or dates, as short as a reader needs it."""
    if column.kind == "date":
        return decode_value(column, value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def _category_names(column: Column) -> tuple[str, ...]:
    return ("no", "yes") if column.kind == "yes_no" else column.categories


def _training_summary(column: Column, profile: TrainingProfile, index: int) -> ColumnSummary:
    quantiles = profile.quantiles[index, SHOWN_LEVELS]
    shares = dict(zip(_category_names(column), profile.category_shares[index], strict=True))
    known = not np.isnan(quantiles).any()
    empty = float(profile.empty[index])
    return ColumnSummary(empty, quantiles.tolist() if known else None, shares or None)


def _summary(column: Column, filled: np.ndarray, cases: int) -> ColumnSummary:
    empty = 1 - len(filled) / cases
    if len(filled) == 0:
        return ColumnSummary(empty, None, None)
    if names := _category_names(column):
        shares = np.bincount(filled.astype(np.int64), minlength=len(names)) / len(filled)
        return ColumnSummary(empty, None, dict(zip(names, shares.tolist(), strict=True)))
    quantiles = np.quantile(filled.astype(np.float64), LEVELS[SHOWN_LEVELS])
    return ColumnSummary(empty, quantiles.tolist(), None)


def _comparable_shares(
    profile: TrainingProfile, index: int, filled: np.ndarray, now: ColumnSummary
) -> tuple[np.ndarray, np.ndarray]:
    """In training and here: of each category, or below and then above each training quantile."""
    if now.categories:
        return np.array(profile.category_shares[index]), np.array([*now.categories.values()])
    if len(filled) == 0 or np.isnan(profile.quantiles[index]).any():
        return np.empty(0), np.empty(0)
    below, at_most = shares_at(filled, profile.quantiles[index])
    before = np.concatenate([profile.below[index], 1 - profile.at_most[index]])
    return before, np.concatenate([below, 1 - at_most])


def _most_moved(
    shares: np.ndarray, cases: int, new_shares: np.ndarray, new_cases: int, rate: float
) -> int | None:
    """The position of the share that has moved furthest, if any has. `rate` covers them all."""
    effects = 2 * (np.arcsin(np.sqrt(new_shares)) - np.arcsin(np.sqrt(shares)))
    large = (np.abs(effects) >= SMALLEST_EFFECT) & (np.abs(new_shares - shares) >= SMALLEST_GAP)
    for position in sorted(np.flatnonzero(large), key=lambda position: -abs(effects[position])):
        before = round(shares[position] * cases), cases
        now = round(new_shares[position] * new_cases), new_cases
        lower, higher = (before, now) if effects[position] > 0 else (now, before)
        if 2 * len(shares) * share_is_lower(*lower, *higher) <= rate:
            return int(position)
    return None


def _values_flag(column: Column, quantiles: np.ndarray, moved: int, change: str) -> Flag:
    start = f"{named(column.name)} has moved: it is"
    if names := _category_names(column):
        return Flag("moved_categories", f"{start} {named(names[moved])} in {change}.", column.name)
    above, level = divmod(moved, len(LEVELS))
    side = (("before", "after") if column.kind == "date" else ("under", "over"))[above]
    point = written_value(column, quantiles[level])
    return Flag("moved_range", f"{start} {side} {point} in {change}.", column.name)
