"""The column to predict: classes, or a number and its levels."""

import re

import numpy as np
import polars as pl

from afa.core.layouts import Column
from afa.core.schema import Label
from afa.core.tasks import Numbers, TaskName, written
from afa.reading.cells.encoding import assumptions, encode_column
from afa.reading.cells.kinds import Categories, describe, guess_kind, indices
from afa.reading.cells.missing_codes import looks_like_code, refuse_codes
from afa.reading.cells.raw_table import MAX_CLASSES, RawTable
from afa.reading.cells.spelling import close_match, quote

RARE_ROWS = 10
FEWEST_TO_SPLIT = 3  # a row each to train, validate and test on
FEWEST_ROWS = 10
MANY_CLASSES = 10  # with more, numbers were probably not meant as classes
FEWEST_LEVELS, MOST_LEVELS = 4, 10
SMALLEST_LEVEL = 0.03  # of the rows
TAIL, FEWEST_IN_TAIL = 0.002, 5  # a share of the rows, and of the variance
CLUSTERING_STEPS = 30


def labelled_rows(table: RawTable, name: str, notes: list[str]) -> np.ndarray:
    """[rows] bool."""
    labelled = table.cells(name).is_not_null().to_numpy()
    if not labelled.all():
        notes.append(
            f"Rows without a label are left out: {(~labelled).sum():,} of {len(table):,}, "
            f"first row {table.rows[labelled.argmin()]}."
        )
    return labelled


def settle_task(table: RawTable, name: str, task: TaskName | None, notes: list[str]) -> TaskName:
    task = task or ("regression" if _is_quantity(table, name) else "classification")
    notes.append(f"Task: {task}.")
    return task


def _is_quantity(table: RawTable, name: str) -> bool:
    """A few numbers are classes, and so are many whole ones if each is common."""
    cells = table.cells(name)
    counts = cells.unique_counts()
    if len(counts) <= 2 or guess_kind(table, name) != "numeric":
        return False
    # Training, validation and test rows must each hold two classes.
    if (counts >= FEWEST_TO_SPLIT).sum() < 2 or len(counts) > MAX_CLASSES:
        return True
    if len(counts) <= MANY_CLASSES:
        return False
    whole = cells.cast(pl.String).str.contains(r"^-?[0-9]+([.,]0+)?$").all()
    if whole and (counts < RARE_ROWS).any():
        raise table.error(
            name,
            f"its {len(counts)} whole numbers may be a quantity or classes. Give --task "
            "regression or --task classification.",
        )
    return not whole


def read_labels(
    table: RawTable, name: str, notes: list[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted classes, and each row's index among them. Every row must have a label."""
    cells = table.cells(name)
    categories = Categories.of(cells)
    if len(categories.names) < 2:
        only = f"every row has {quote(categories.names[0])}" if len(cells) else "it is empty"
        raise table.error(name, f"{only}, and a label needs at least two classes.")
    if len(categories.names) > MAX_CLASSES:
        raise table.error(
            name,
            f"it has {len(categories.names):,} different values, and the limit is {MAX_CLASSES} "
            "classes. Name another label, merge some values, or give --task regression.",
        )
    typed = _as_in_the_data(categories.names, table.verbatim(name), table.typed)
    names = tuple(sorted(typed, key=lambda n: n.casefold() if typed[n] == n else typed[n]))
    labels = indices(cells, names).astype(np.int64)

    counts = np.bincount(labels)
    sizes = ", ".join(f"{quote(n)} ({count:,})" for n, count in zip(names, counts, strict=True))
    notes.append(f"Label {quote(name)}: {sizes}")
    if categories.merged:
        notes.append(f"In {quote(name)}, spellings of one word are one class.")
    notes += [
        f"Warning: the class {quote(names[index])} has very few cases: {counts[index]} of "
        f"{len(labels):,} rows, so little can be learned or measured of it."
        for index in np.flatnonzero(counts < RARE_ROWS)
    ]
    return tuple(typed[n] for n in names), labels


def refuse_stray_classes(
    table: RawTable, name: str, classes: tuple[Label, ...], labels: np.ndarray
) -> None:
    """A code for no label, or a slip of the pen, would turn two classes into three."""
    numbers = [label for label in classes if not isinstance(label, str)]
    if any(map(looks_like_code, numbers)):
        refuse_codes(table, name, np.array(numbers, dtype=float)[labels])
    counts = np.bincount(labels)
    common = [label for label, count in zip(classes, counts, strict=True) if count >= RARE_ROWS]
    for index in np.flatnonzero(counts < FEWEST_TO_SPLIT):
        word = str(classes[index])
        alike = [label for label in common if abs(len(str(label)) - len(word)) <= 2]
        if word.isalpha() and (meant := close_match(word, alike)):
            problem = (
                f"may be a slip for {quote(meant)}. Correct it, or name the label with --allow."
            )
            table.refuse_first(name, labels == index, problem)


def _as_in_the_data(names: tuple[str, ...], cells: pl.Series, typed: bool) -> dict[str, Label]:
    dtype = cells.dtype
    if dtype == pl.Boolean:
        return {name: name == "true" for name in names}
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    if whole and (dtype.is_numeric() or not typed):
        return {name: int(name) for name in names}
    if dtype.is_float() and all(np.isfinite(float(name)) for name in names):
        return {name: float(name) for name in names}
    return {name: name for name in names}


def read_numbers(
    table: RawTable, name: str, notes: list[str], allowed: bool = False
) -> tuple[Column, np.ndarray]:
    """[rows] float64, with NaN where there is no number."""
    column = describe(table, name, "numeric")[0]
    fix = " A label for regression must be a number: correct it, or use --task classification."
    numbers = encode_column(table, name, column, fix)
    if column.form not in ("plain", "hours"):
        raise table.error(name, "it holds pairs of numbers. Put the one to predict in a column.")
    notes += assumptions(table, name, column, numbers)
    if not allowed:
        refuse_codes(table, name, numbers)
    if (count := np.count_nonzero(~np.isnan(numbers))) < FEWEST_ROWS:
        raise table.error(name, f"it has {count} numbers, and regression needs {FEWEST_ROWS}.")
    return column, numbers


def cut_into_levels(
    table: RawTable, column: Column, numbers: np.ndarray, learnable: np.ndarray, notes: list[str]
) -> tuple[Numbers, np.ndarray]:
    """With each row's level [rows]. `learnable` marks all but test rows."""
    own = np.sort(numbers[learnable])
    if own[0] == own[-1]:
        raise table.error(column.name, "it hardly varies, so there is nothing to predict.")
    edges = _edges(own)
    levels = np.split(own, own.searchsorted(edges, "right"))
    step = 10 ** np.floor(np.log10(np.ptp(own)))  # the exact extremes would be two patients' values
    found = Numbers(
        column,
        means=tuple(float(level.mean()) for level in levels),
        variances=tuple(float(level.var()) for level in levels),
        shares=tuple(len(level) / len(own) for level in levels),
        least=float(np.floor(own[0] / step) * step),
        most=float(np.ceil(own[-1] / step) * step),
    )
    mean, deviation = (written(x, own.std()) for x in (found.mean, found.deviation))
    notes.append(
        f"Label {quote(column.name)}: a number with mean {mean} and standard deviation {deviation}."
    )
    return found, edges.searchsorted(numbers)


def _edges(ordered: np.ndarray) -> np.ndarray:
    """By k-means, which loses the least variance; but no level gets too few rows to learn."""
    count = int(np.clip(len(ordered) ** (1 / 3) / 1.3, FEWEST_LEVELS, MOST_LEVELS))
    fewest, distinct = max(1, int(SMALLEST_LEVEL * len(ordered))), np.unique(ordered)
    sums = np.append(0, ordered.cumsum())

    def with_enough_rows(edges: np.ndarray) -> np.ndarray:
        """→ the number of rows up to each edge."""
        edges = edges.clip(ordered[fewest - 1], np.nextafter(ordered[-fewest], -np.inf))
        kept = [0]
        for end in ordered.searchsorted(edges, "right"):
            if min(end - kept[-1], len(ordered) - end) >= fewest:
                kept.append(end)
        # A label that is nearly always the same still gets two levels.
        middle = distinct[(len(distinct) - 1) // 2]
        return np.array(kept[1:] or [ordered.searchsorted(middle, "right")])

    starts = distinct[:-1]
    if len(distinct) > count:  # from the values above the commonest too, where one is crowded
        crowded = np.unique(ordered, return_counts=True)[1].clip(max=len(ordered) // count).cumsum()
        starts = distinct[crowded.searchsorted(crowded[-1] * np.arange(1, count) / count)]
    ends = with_enough_rows(starts)
    for _ in range(CLUSTERING_STEPS):
        bounds = np.array([0, *ends, len(ordered)])
        means = np.diff(sums[bounds]) / np.diff(bounds)
        if len(moved := with_enough_rows((means[1:] + means[:-1]) / 2)) < len(ends):
            break
        ends = moved
    ends = np.union1d(ends, _tails(ordered, ends))
    return (ordered[ends - 1] + ordered[ends]) / 2


def _tails(ordered: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """No prediction lies beyond the outer levels' means, so a long tail gets a level of its own."""
    count = max(FEWEST_IN_TAIL, int(TAIL * len(ordered)))
    if len(ordered) < 20 * count:
        return ends
    low = ordered.searchsorted(ordered[count - 1], "right")
    high = ordered.searchsorted(ordered[-count])
    tails = {low: (ordered[:low], ordered[: ends[0]]), high: (ordered[high:], ordered[ends[-1] :])}
    lost = {
        end: len(tail) * (tail.mean() - level.mean()) ** 2 / (len(ordered) * ordered.var())
        for end, (tail, level) in tails.items()
        if 2 * len(tail) <= len(level)
    }
    return np.array([end for end, share in lost.items() if share > TAIL], dtype=np.int64)
