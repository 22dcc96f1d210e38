"""Columns whose values, or whose share of empty cells, have moved since training."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from afa.core.layouts import Column
from afa.core.schema import Schema
from afa.core.training_profile import (
    FEWEST_VALUES,
    LEVELS,
    MOST_SUMMARISED,
    TrainingProfile,
    rounded_quantiles,
)
from afa.metrics.flags import Flag, Kind, named
from afa.metrics.intervals import (
    FALSE_FLAG_RATE,
    Groups,
    among,
    count_groups,
    effective_counts,
    share_is_lower,
)
from afa.reading.cells.encoding import decode_value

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


class _Share(NamedTuple):
    """Of the cases of which something holds, in training and here."""

    what: str
    before: float
    marks: np.ndarray  # [cases] bool, of this table

    @property
    def effect(self) -> float:
        now = self.marks.mean()
        if abs(now - self.before) < SMALLEST_GAP:
            return 0.0
        return float(2 * abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(self.before))))


def compare_columns(
    schema: Schema,
    profile: TrainingProfile,
    values: np.ndarray,
    groups: Groups = None,
    false_flag_rate: float = FALSE_FLAG_RATE,
) -> tuple[dict[str, ColumnDrift], list[Flag]]:
    """`values` is [cases, width]."""
    rate = false_flag_rate / (2 * schema.width)  # each column's values, and its empty cells

    def has_moved(share: _Share, trained: float, groups: Groups, tests: int) -> bool:
        if share.effect < SMALLEST_EFFECT:
            return False
        now = effective_counts(share.marks, groups)
        # Training's rows are taken to repeat as these do, unless it is known that they did more.
        trained = max(1, trained / max(profile.group_size, len(share.marks) / now[1]))
        before = share.before * trained, trained
        lower, higher = (before, now) if share.marks.mean() > share.before else (now, before)
        return 2 * tests * share_is_lower(*lower, *higher) <= rate

    drift, flags = {}, []
    for index, column in enumerate(schema.columns):
        empty, before = np.isnan(values[:, index]), _training_summary(column, profile, index)
        filled, own = values[~empty, index], among(groups, ~empty)
        trained = min(profile.cases, MOST_SUMMARISED) * (1 - before.empty)
        tests = len(_category_names(column)) or 2 * len(LEVELS)
        shares = _shares(column, profile, index, filled)
        shifted = [share for share in shares if has_moved(share, trained, own, tests)]
        moved = max(shifted, key=lambda share: share.effect, default=None)
        state = "empty or an unknown category" if column.categories else "empty"
        empties = _Share(state, before.empty, empty)
        moved_empty = has_moved(empties, profile.cases, groups, tests=1)
        now = _summary(column, filled, own, float(empty.mean()))
        drift[column.name] = ColumnDrift(before, now, moved is not None, moved_empty)
        if moved:
            kind: Kind = "moved_categories" if _category_names(column) else "moved_range"
            flags.append(_flag(kind, column, moved, "values"))
        if moved_empty:
            flags.append(_flag("moved_empty", column, empties, "cases"))
    return drift, flags


def _flag(kind: Kind, column: Column, share: _Share, of: str) -> Flag:
    message = (
        f"{named(column.name)} has moved: it is {share.what} in {share.marks.mean():.0%} of {of} "
        f"here, and {share.before:.0%} in training."
    )
    return Flag(kind, message, column.name)


def _shares(
    column: Column, profile: TrainingProfile, index: int, filled: np.ndarray
) -> Iterator[_Share]:
    """Of each category, or below and above each training quantile."""
    if len(filled) == 0:
        return
    for code, name in enumerate(_category_names(column)):
        yield _Share(named(name), profile.category_shares[index][code], filled == code)
    if np.isnan(quantiles := profile.quantiles[index]).any():
        return
    under, over = ("before", "after") if column.kind == "date" else ("under", "over")
    for level, shown in enumerate(rounded_quantiles(quantiles)):
        point, written = np.float32(quantiles[level]), written_value(column, shown)
        yield _Share(f"{under} {written}", profile.below[index, level], filled < point)
        yield _Share(f"{over} {written}", 1 - profile.at_most[index, level], filled > point)


def written_value(column: Column, value: float) -> str:
    """A quantile of a column of numbers or dates, as short as a reader needs it."""
    if column.kind == "date":
        return decode_value(column, value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3g}"


def _category_names(column: Column) -> tuple[str, ...]:
    return ("no", "yes") if column.kind == "yes_no" else column.categories


def _training_summary(column: Column, profile: TrainingProfile, index: int) -> ColumnSummary:
    quantiles = rounded_quantiles(profile.quantiles[index])[SHOWN_LEVELS]
    shares = dict(zip(_category_names(column), profile.category_shares[index], strict=True))
    known = not np.isnan(quantiles).any()
    empty = float(profile.empty[index])
    return ColumnSummary(empty, quantiles.tolist() if known else None, shares or None)


def _summary(column: Column, filled: np.ndarray, groups: Groups, empty: float) -> ColumnSummary:
    """Of few patients it would be their own values, so there is none."""
    if count_groups(groups, len(filled)) < FEWEST_VALUES:
        return ColumnSummary(empty, None, None)
    if names := _category_names(column):
        shares = np.bincount(filled.astype(np.int64), minlength=len(names)) / len(filled)
        return ColumnSummary(empty, None, dict(zip(names, shares.tolist(), strict=True)))
    quantiles = rounded_quantiles(np.quantile(filled.astype(np.float64), LEVELS))
    return ColumnSummary(empty, quantiles[SHOWN_LEVELS].tolist(), None)
