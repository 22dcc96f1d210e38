"""`--split-by`: testing on the latest cases, or on sites that training has not seen.

Validation cases face the same shift where the table allows it, so that choices and a sensitivity's
threshold are made on cases that are as strange to the models as the test cases are.
"""

import re
from dataclasses import dataclass

import numpy as np

from afa.core.layouts import ColumnKind
from afa.reading.cells.encoding import encode_column
from afa.reading.cells.kinds import categories_of, describe, guess_kind, indices
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, quote
from afa.reading.cells.suspects import is_free_text
from afa.reading.splits.groups import heading_words, is_named_as_code
from afa.reading.splits.splitting import SHARES, TEST, TRAIN, VALIDATION

LEAST_HELD_OUT, MOST_HELD_OUT = 0.05, 0.6  # of the rows
SITE_FOLDS = 5
# With fewer, calibration and thresholds would be fitted to one site's quirks.
FEWEST_VALIDATION_SITES = 3
FEWEST_NAMED = 5  # patients who share a value, for a note to quote it

_TIME = re.compile(r"\b(year|yr|quarter|month|week|day|date|time|period)\b")
_YEAR = re.compile(r"(?<!\d)(19|20|21)\d\d(?!\d)")
_PERIOD = re.compile(r"(?i)(?:FY ?)?(?:19|20|21)\d\d(?:\W*[QHWM]?\d+)?")  # 2019-03, 2019 Q1
_FIX = " Correct it, or name it with --missing if it stands for no value."


@dataclass(frozen=True)
class SplitColumn:
    name: str
    ranks: np.ndarray  # [rows]: an index into `values`
    values: list[str]  # as a note may quote them; rising, if they are `ordered`
    ordered: bool


def read_split_column(table: RawTable, name: str, given: ColumnKind | None) -> SplitColumn:
    """Dates, periods and numbers are ordered, but not the numbers of a site or a ward."""
    cells = table.cells(name)
    if cells.n_unique() < 2:
        raise table.error(name, "--split-by needs a column with at least two values.")
    kind = given or guess_kind(table, name)
    coded = is_named_as_code(name) and not _TIME.search(heading_words(name))
    if kind == "numeric" and coded and not given:
        kind = "categorical"
    if kind in ("date", "numeric"):
        numbers = encode_column(table, name, describe(table, name, kind)[0], _FIX)
        table.refuse_first(name, np.isnan(numbers), "gives its row no place. Empty the cell.")
        distinct, ranks = np.unique(numbers, return_inverse=True)
        if kind == "date":  # a day of admission could single a patient out
            values = distinct.astype("datetime64[D]").astype("datetime64[M]").astype(str).tolist()
        else:
            values = [f"{number:.10g}" for number in distinct]
        return SplitColumn(name, ranks, values, ordered=True)

    if is_free_text(cells.n_unique(), len(cells)):
        raise table.error(
            name,
            "its values hardly repeat and are no dates, so they name no sites. Give --split-by a "
            "date, a year or a site. To keep a patient's rows together, use --group.",
        )
    names = list(categories_of(cells))
    dated = sum(bool(_YEAR.search(value)) for value in names) > len(names) / 2
    if ordered := dated and not (given or coded):
        if stray := [value for value in names if not _PERIOD.fullmatch(value)]:
            raise table.error(
                name,
                f"it seems to hold periods, but {quote(stray[0])} does not give their order. Write "
                "them like 2024-03 or 2024 Q1. If they are sites, make it categorical under "
                "`columns`.",
            )
        names.sort(key=lambda value: [int(part) for part in re.findall(r"\d+", value)])
    return SplitColumn(name, indices(cells, tuple(names)).astype(np.int64), names, ordered)


def placed_rows(table: RawTable, name: str, notes: list[str]) -> np.ndarray:
    """[rows] bool. A row without a value could be one of the latest, or from the tested site."""
    placed = table.cells(name).is_not_null().to_numpy()
    if placed.mean() < 0.5:
        raise table.error(name, "most of its cells are empty, so it cannot split the rows.")
    if not placed.all():
        notes.append(
            f"Warning: rows without {quote(name)} belong to no split, and are left out: "
            f"{(~placed).sum():,} of {len(table):,}."
        )
    return placed


def shifted_split(
    table: RawTable,
    column: SplitColumn,
    *,
    labels: np.ndarray,
    groups: np.ndarray | None,
    at_random: np.ndarray,
    seed: int,
    tested: bool = True,
) -> tuple[np.ndarray, str]:
    """Each row's split, and how that was made, in words. `at_random` [rows] are the usual splits.

    If not `tested`, the caller trains on the test rows too, and the shift is left to validation.
    """
    rows = _Rows(column, labels, np.arange(len(labels)) if groups is None else groups)
    test, validation = rows.latest() if column.ordered else rows.unseen(seed)
    if test is None:
        unit = "its latest values" if column.ordered else "its values"
        raise table.error(
            column.name,
            f"none of {unit} can be held out for testing. They must have {LEAST_HELD_OUT:.0%} to "
            f"{MOST_HELD_OUT:.0%} of the rows, with their patients' other rows, and "
            "at least two classes, each of which the other rows have too. Give --split-by another "
            "column, or leave it out.",
        )
    if not tested and validation is None:
        return at_random, f"{quote(column.name)} has too few values to validate on unseen ones."
    if not tested:
        splits = np.where(rows.whole(test), VALIDATION, np.where(at_random == TEST, TEST, TRAIN))
        return splits, rows.described("Validation", test, splits == VALIDATION)

    chosen = at_random == VALIDATION if validation is None else rows.whole(validation)
    splits = np.where(rows.whole(test), TEST, np.where(chosen, VALIDATION, TRAIN))
    if validation is None:
        rest = (
            "Validation cases are drawn from the rest, which has too few values to spare any, so "
            "no choice or threshold has faced such a shift."
        )
    elif column.ordered:
        rest = "Validation cases are those just before them."
    else:
        rest = f"Validation cases are those of {rows.count(validation):,} more."
    return splits, f"{rows.described('Test', test, splits == TEST)} {rest}"


Held = tuple[np.ndarray | None, np.ndarray | None]  # [rows] bool, for testing and for validation


@dataclass(frozen=True)
class _Rows:
    column: SplitColumn
    labels: np.ndarray  # [rows]; all 0 for a number
    groups: np.ndarray  # [rows]

    def whole(self, rows: np.ndarray) -> np.ndarray:
        """`rows` [rows] bool, with their patients' other rows."""
        return np.isin(self.groups, self.groups[rows])

    def count(self, rows: np.ndarray) -> int:
        return len(np.unique(self.column.ranks[rows]))

    def latest(self) -> Held:
        """Equal values stay together. A patient counts by their last row, so that nothing is
        learned from the period that is tested.
        """
        ranks = self.column.ranks
        last = np.zeros(self.groups.max() + 1, dtype=np.int64)
        np.maximum.at(last, self.groups, ranks)
        last = last[self.groups]

        def cut(among: np.ndarray, share: float) -> np.ndarray | None:
            starts, counts = np.unique(last[among], return_counts=True)
            shares = counts[::-1].cumsum()[::-1] / len(ranks)
            held = among & (ranks >= starts[np.abs(shares - share).argmin()])
            return held if self._can_hold_out(held, among) else None

        if (test := cut(np.ones(len(ranks), dtype=bool), SHARES[TEST])) is None:
            return None, None
        return test, cut(~self.whole(test), SHARES[VALIDATION])

    def unseen(self, seed: int) -> Held:
        """The sites form up to five folds of about equal size, which the seeds test in turn."""
        sizes, totals = np.bincount(self.column.ranks), np.zeros(SITE_FOLDS)
        fold_of_site = np.empty(len(sizes), dtype=np.int64)
        for site in np.argsort(-sizes, kind="stable"):
            fold_of_site[site] = totals.argmin()
            totals[totals.argmin()] += sizes[site]
        nearest_first = np.argsort(np.abs(totals / totals.sum() - SHARES[TEST]), kind="stable")
        folds = [fold_of_site[self.column.ranks] == fold for fold in nearest_first]
        folds = [fold for fold in folds if self._can_hold_out(fold, np.ones_like(fold))]
        if not folds:
            return None, None
        turn = seed % len(folds)
        test, *others = folds[turn:] + folds[:turn]
        rest = ~self.whole(test)
        spare = (fold & rest for fold in others)
        varied = (fold for fold in spare if self.count(fold) >= FEWEST_VALIDATION_SITES)
        return test, next((fold for fold in varied if self._can_hold_out(fold, rest)), None)

    def _can_hold_out(self, rows: np.ndarray, among: np.ndarray) -> bool:
        held = self.whole(rows)
        if not LEAST_HELD_OUT <= held.sum() / among.sum() <= MOST_HELD_OUT:
            return False
        classes, own, left = (len(np.unique(self.labels[r])) for r in (among, held, among & ~held))
        return left == classes and own >= min(2, classes)

    def described(self, split: str, own: np.ndarray, held: np.ndarray) -> str:
        """`held` [rows] bool are the `own` rows, and their patients' others."""
        column, name = self.column, quote(self.column.name)
        present = np.unique(column.ranks[own])
        if column.ordered:
            sentence = f"{split} cases are the latest {held.mean():.0%} by {name}"
            if self._may_quote(first := column.values[present[0]]):
                sentence += f", starting in {first}"
        else:
            total = len(np.unique(column.ranks))
            sentence = (
                f"{split} cases are those of {len(present):,} of the {total:,} values of {name}, "
                "which training does not see"
            )
            values = [column.values[rank] for rank in present]
            if len(values) <= SITE_FOLDS and all(map(self._may_quote, values)):
                sentence += f": {listing(values)}"
        if moved := int((held & ~own).sum()):
            where = "earlier" if column.ordered else "from elsewhere"
            sentence += (
                f". A patient's rows stay together, so {moved:,} of these {held.sum():,} "
                f"are {where}"
            )
        return f"{sentence}."

    def _may_quote(self, value: str) -> bool:
        holders = self.groups[(np.array(self.column.values) == value)[self.column.ranks]]
        return len(np.unique(holders)) >= FEWEST_NAMED
