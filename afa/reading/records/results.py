"""Streaming the results past the cases: each finds its case and its test, or is counted."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.layouts import Notation
from afa.core.records import Records
from afa.reading.cells.raw_table import RawTable, check_size
from afa.reading.cells.spelling import listing, quote
from afa.reading.files.sources import TableSource
from afa.reading.records.batches import distinct_cells, read_batches
from afa.reading.records.headings import Headings, holds_dates, refuse_unnamed
from afa.reading.records.history import Decisions, History
from afa.reading.records.times import HOUR, Times, from_start, notation_of, read_times
from afa.reading.records.units import is_known_unit
from afa.reading.records.values import ListedTests, read_values

COLUMNS_PER_TEST = 3
USUAL_HEADINGS = ("value", "time", "itemid", "code", "test")  # by which a header is found


@dataclass(frozen=True)
class Timeline:
    """The cases, and when each is decided."""

    table: RawTable
    starts: list[str]  # columns
    ends: list[str]
    start: Times | None
    notation: Notation
    decisions: Decisions


def read_timeline(
    table: RawTable, records: Records, headings: Headings, notes: list[str]
) -> Timeline:
    starts, ends = headings.columns(table, "start"), headings.columns(table, "end")
    for name in ends if records.missing else []:
        table = table.with_missing(name, records.missing)
    notation = notation_of(table, starts)
    if not headings.training:  # a few new cases may leave the order of day and month in doubt
        order = notation.date_order or records.notation.date_order
        notation = replace(records.notation, date_order=order)
    start = read_times(table, "start", starts, headings, notation) if starts else None
    at = (np.array(records.at) * HOUR).round(3)
    going = np.ones((len(table), len(at)), dtype=bool)
    if ends:
        end = read_times(table, "end", ends, headings, notation)
        going = ~(from_start(end, start, table.place(ends[0])).seconds[:, None] <= at)
        notes += [
            f"Cases that had ended by {hours:g} h ({listing(ends)}) are left out there: "
            f"{count:,} of {len(table):,}."
            for hours, count in zip(records.at, (~going).sum(axis=0), strict=True)
            if count or headings.training
        ]
    elif any(records.at) and headings.named.get("end") != "":
        notes.append(
            f"Warning: no column of {table.name} is known to say when a case ended, so none is "
            "left out. If some end before a decision time, give --headings end=COLUMN."
        )
    if start and (unknown := np.isnan(start.seconds)).any():
        going[unknown] = False
        notes.append(f"Warning: cases without {quote(starts[0])} are left out: {unknown.sum():,}.")
    if not going.any():
        raise InputError(
            f"{table.name}: by {records.at[0]:g} h, the first decision time, every case has ended "
            f"or lacks its start ({listing([*starts, *ends])})."
        )
    rows = np.where(going, going.cumsum().reshape(going.shape) - 1, -1)
    decisions = Decisions(at, round(records.window * HOUR, 3), rows)
    return Timeline(table, starts, ends, start, notation, decisions)


class CaseIds:
    """Finds the cases that a result's id names. One patient's id may name several."""

    def __init__(self, timeline: Timeline, name: str) -> None:
        table, start = timeline.table, timeline.start
        table.refuse_first(name, table.cells(name).is_null(), "names no case. Remove the row.")
        # A spreadsheet drops leading zeros, so they count only where they tell cases apart.
        self._zeros = "0*"
        if self._keys(table, name).n_unique() < table.text(name).str.to_lowercase().n_unique():
            self._zeros = ""
        self._cases = pl.DataFrame({"key": self._keys(table, name), "case": np.arange(len(table))})
        self.repeat = self._cases["key"].n_unique() < len(table)
        began = self._cases.select("key", start=pl.Series(start.seconds) if start else 0)
        table.refuse_first(
            name,
            began.select(~pl.struct("key", "start").is_first_distinct()).to_series(),
            "is an earlier row's case too. Give each case one row; if these are one patient's "
            "cases, name the column of their dates with --start.",
        )

    def _keys(self, table: RawTable, name: str) -> pl.Series:
        number = rf"^{self._zeros}([0-9]+)(?:[.,]0)?$"  # pandas writes 7.0 in a column with gaps
        return table.text(name).str.to_lowercase().str.replace(number, "${1}")

    def pairs(self, batch: RawTable, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each result's row in `batch`, once for each of its cases; and those cases."""
        distinct, places = distinct_cells(batch, name)
        found = pl.DataFrame({"key": self._keys(distinct, name)}).with_row_index("place")
        found = found.join(self._cases, on="key").select("place", "case")
        rows = pl.DataFrame({"place": places.astype(np.uint32)}).with_row_index("row")
        joined = rows.join(found, on="place", maintain_order="left")
        return joined["row"].to_numpy(), joined["case"].to_numpy()


class Results:
    """Nothing that was reported after a case's last window is looked at, but for its times."""

    def __init__(self, timeline: Timeline, records: Records, headings: Headings) -> None:
        self._timeline, self._records, self._headings = timeline, records, headings
        self.tests, self._horizons = ListedTests(records.tests), timeline.decisions.horizons
        self._ids: CaseIds  # from the first batch on
        self._roles_by_header: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._hashes: list[np.ndarray] = []
        self.histories: dict[int, History] = {}  # by the test's place in `records`
        self.counts: Counter[str] = Counter()
        self.roles: dict[str, list[str]] = {}  # the columns of the first part
        self.notes: list[str] = []
        self.name, self.key = "the results", ""  # `key` is the column of the cases' ids

    def read(self, source: TableSource, encoding: str | None) -> None:
        expected = [*USUAL_HEADINGS, *self._headings.named.values(), *self._timeline.table.columns]
        if isinstance(source, str | os.PathLike):
            self.name = str(source)
        for batch in read_batches(source, self.name, expected, encoding):
            self.notes += [note for note in batch.notes if note not in self.notes]
            if len(batch):
                self._add(batch)
        if self.counts["rows"] and self.counts["without a case"] == self.counts["rows"]:
            raise InputError(
                f"No result in {self.name} belongs to a case of {self._timeline.table.name}: "
                f"their ids in {quote(self.key)} differ."
            )
        for history in self.histories.values():
            history.refuse_missing_units(self.name)
        if self._hashes:
            hashes = np.concatenate(self._hashes)
            self._hashes.clear()
            hashes.sort()
            self.counts["duplicates"] = int((hashes[1:] == hashes[:-1]).sum())

    def _add(self, batch: RawTable) -> None:
        if (header := tuple(batch.columns)) not in self._roles_by_header:
            self._roles_by_header[header] = self._find_roles(batch)
        roles = self._roles_by_header[header]
        batch = batch.renamed({name: name for name in chain(*roles.values())})
        rows, cases = self._ids.pairs(batch, roles["case"][0])
        tests, endings = self.tests.match(batch, roles["test"])
        listed, placed = tests[rows] >= 0, _count_distinct(rows)
        rows, cases = rows[listed], cases[listed]
        self.counts["rows"] += len(batch)
        self.counts["without a case"] += len(batch) - placed
        self.counts["of other tests"] += placed - _count_distinct(rows)
        if not len(rows):
            return

        collected, reported = self._times(batch.take(rows), roles, cases)
        timely = reported <= self._horizons[cases]
        untimed = _count_distinct(rows[np.isnan(reported)])
        self.counts["without a time"] += untimed
        self.counts["late"] += _count_distinct(rows) - untimed - _count_distinct(rows[timely])
        if not timely.any():
            return
        rows = rows[timely]
        values = read_values(batch.take(rows), roles["value"], roles["unit"], endings.gather(rows))
        times = {"collected": collected[timely], "reported": reported[timely]}
        results = values.with_columns(test=tests[rows], case=cases[timely], **times)
        self._hashes.append(results.drop("reported").hash_rows().to_numpy())
        for (place,), own in results.partition_by("test", as_dict=True).items():
            self._history(place).add(own, batch.name)

    def _history(self, place: int) -> History:
        decisions = self._timeline.decisions
        if place not in self.histories:
            columns = COLUMNS_PER_TEST * (len(self.histories) + 1)
            check_size("The table of cases and their results", decisions.count, columns)
            self.histories[place] = History(self._records.tests[place], decisions)
        return self.histories[place]

    def _find_roles(self, batch: RawTable) -> dict[str, list[str]]:
        headings = self._headings
        key, link = headings.link(self._timeline.table, batch)
        roles = {"case": [link]}
        roles |= {role: headings.require(batch, role) for role in ("test", "value")}
        roles |= {role: headings.columns(batch, role) for role in ("unit", "collected", "reported")}
        if not roles["collected"]:
            roles["collected"] = roles["reported"] or headings.require(batch, "collected")
        if self._records.timed_reports and not roles["reported"]:
            raise InputError(
                f"{batch.name} has no column that says when each result was reported, as the "
                "policy's training had. Without it, results would be known too early."
            )
        others = [name for name in batch.columns if name not in chain(*roles.values())]
        for role, holds in (("reported", holds_dates), ("unit", _holds_units)):
            if not roles[role] and role not in headings.named:
                refuse_unnamed(batch, role, [name for name in others if holds(batch, name)])
        if not self.roles:
            self.roles, self.key, self._ids = roles, key, CaseIds(self._timeline, key)
        if bool(roles["reported"]) != bool(self.roles["reported"]) or key != self.key:
            raise InputError(
                f"{batch.name} is no part of the same table as those before it: they differ in "
                f"{listing(sorted({*chain(*roles.values())} ^ {*chain(*self.roles.values())}))}."
            )
        return roles

    def _times(
        self, table: RawTable, roles: dict[str, list[str]], cases: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """[rows] of seconds from the start: collected, and reported. NaN if that is unknown."""
        start, notation = self._timeline.start, self._timeline.notation

        def read(role: str) -> Times:
            times = read_times(table, role, roles[role], self._headings, notation)
            if times.kind == "offsets" and self._ids.repeat and start and start.kind != "offsets":
                raise table.error(
                    roles[role][0],
                    f"its times count from a start, and {quote(self.key)} names several cases, so "
                    "whose start is in doubt. Give dates, or each case an id of its own.",
                )
            return from_start(times, start and start[cases], table.place(roles[role][0]))

        collected = read("collected")
        if roles["reported"] in ([], roles["collected"]):
            # In MEDS, what has no time holds for all time, as a patient's sex does.
            lasting = np.isnan(collected.seconds) & ("numeric_value" in roles["value"])
            return np.where(lasting, 0, collected.seconds), np.where(lasting, 0, collected.latest)
        reported = read("reported")
        taken = np.where(np.isnan(collected.seconds), reported.seconds, collected.seconds)
        return taken, np.maximum(reported.latest, taken)


def _holds_units(table: RawTable, name: str) -> bool:
    cells = table.verbatim(name)
    if cells.dtype != pl.String:
        return False
    first = cells.drop_nulls().head(1000).to_list()
    return sum(map(is_known_unit, first)) > len(first) / 4


def _count_distinct(rising: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(rising))) + bool(len(rising))
