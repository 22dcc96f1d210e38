"""Cutting a label that is a number into levels, which the models predict as classes."""

import numpy as np

from afa.core.layouts import Column
from afa.core.tasks import Numbers, written
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote

FEWEST_LEVELS, MOST_LEVELS = 4, 10
SMALLEST_LEVEL = 0.03  # of the rows
TAIL, FEWEST_IN_TAIL = 0.002, 5  # a share of the rows, and of the variance
CLUSTERING_STEPS = 30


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
