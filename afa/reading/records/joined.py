"""Cases and results as one table, with a row per case and decision time; and what each row cost."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY
from afa.core.records import DECISION_TIME, RecordedTest, Records
from afa.core.schema import Schema
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import Names, listing
from afa.reading.files.sources import TableSource
from afa.reading.records.headings import Headings
from afa.reading.records.history import History
from afa.reading.records.results import Results, Timeline, read_timeline
from afa.reading.records.times import HOUR


@dataclass(frozen=True)
class Joined:
    table: RawTable  # its `rows` are the numbers of the cases' rows
    key: str  # the column of the cases' ids
    cases: np.ndarray  # [rows]: a position among the cases
    hours: np.ndarray  # [rows]: the decision time
    orders: dict[str, pl.DataFrame]  # by test, as `History.orders`

    def billed(self, schema: Schema, kept: RawTable, values: np.ndarray) -> np.ndarray:
        """[rows] in money, for the rows `kept` of `table`, whose stored `values` those are.

        A feature, or a fee, is paid once for each time at which a sample was collected for it.
        What is priced among the cases' own columns is paid once, where it is filled in.
        """
        paid, units = ~schema.shown(schema.price_list.free), np.zeros(len(self.table), np.int64)
        tested = paid & [column.name in self.orders for column in schema.columns]
        orders = [
            self.orders[schema.columns[slot].name].with_columns(slot=pl.lit(slot))
            for slot in np.flatnonzero(tested).tolist()
        ]
        if orders and len(taken := pl.concat(orders)):
            samples = taken.group_by("row", "collected").agg(pl.col("slot").unique().sort())
            alike = samples.group_by("slot").agg("row")  # few sets of tests are usual
            results = np.full((len(alike), schema.width), np.nan, dtype=np.float32)
            for index, slots in enumerate(alike["slot"].to_list()):
                results[index, slots] = 0
            bills = schema.bill(results).repeat(alike["row"].list.len())
            np.add.at(units, np.concatenate(alike["row"].to_list()), bills)
        own = ~schema.shown(schema.by_feature(tested) > 0)
        units = units if kept.positions is None else units[kept.positions]
        return (units + schema.bill(np.where(own, values, np.nan))) / UNITS_PER_MONEY


def join_for_policy(
    schema: Schema, cases: RawTable, source: TableSource | None, encoding: str | None
) -> Joined | None:
    """New records, read as the policy's were. None if `cases` has the policy's columns itself."""
    records = schema.records
    if source is None:
        made = {name for test in records.tests for name in test.columns} if records else set()
        needed = (column.heading for column in schema.columns if column.heading in made)
        if absent := [name for name in needed if cases.find(name) is None]:
            raise InputError(
                f"{cases.name} lacks {listing(absent, 3)}. This policy was trained on records: "
                "give the table that has a row per result with --results."
            )
        return None
    if records is None:
        raise InputError(
            "--results is for a policy that was trained on records, and this one was not: give "
            "it one table with a column for each test."
        )
    notes: list[str] = []
    headings = Headings(dict(records.headings), training=False)
    timeline = read_timeline(cases, records, headings, notes)
    results = Results(timeline, records, headings)
    results.read(source, encoding)
    notes += [note for note in counts(results, records.tests) if not note.endswith(": 0.")]
    wanted = {column.heading for column in schema.columns}
    joined = join(timeline, results, records, wanted)
    return replace(joined, table=replace(joined.table, notes=(*cases.notes, *notes)))


def derived_names(records: Records, names: Iterable[str], table: RawTable) -> list[str]:
    """The columns of `table` that a user means by `names`: a test's earlier result is one."""
    tests = {name: test for test in records.tests for name in (test.name, test.last)}
    spellings, meant = Names(tests), list[str]()
    for name in names:
        test = tests.get(spellings.find(name) or "")
        meant += filter(table.find, (test.name, test.last)) if test else [name]
    return meant


def join(
    timeline: Timeline, results: Results, records: Records, wanted: Collection[str] | None = None
) -> Joined:
    """With the columns that are `wanted`; by default, all that have something to tell."""
    decisions = timeline.decisions
    cases, times = np.nonzero(decisions.rows >= 0)
    hours = np.array(records.at)[times]
    made = {DECISION_TIME: pl.Series(hours)} if len(records.at) > 1 else {}
    histories = {history.test.name: history for history in results.histories.values()}
    missing, orders = {}, {}
    for test in records.tests:
        history = histories.get(test.name) or History(test, decisions)
        last, collected = history.column("known", test.words)
        filled = last.is_not_null().to_numpy()
        ages = np.where(filled, (decisions.at[times] - collected) / HOUR, np.nan)
        own = {test.last: last, test.age: pl.Series(ages, nan_to_null=True)}
        # What is always noted at the same moment, as a patient's sex is, has no age to speak of.
        if wanted is None and len(np.unique(collected[filled])) < 2:
            del own[test.age]
        if not test.free:
            own[test.name] = history.column("bought", test.words)[0]
            orders[test.name] = history.orders
        for name, cells in own.items():
            if (cells.count() or name == test.name) if wanted is None else name in wanted:
                made[name] = cells
                missing[name] = () if name == test.age else test.missing
    table = timeline.table.take(cases).compact()
    if clashes := [found for name in made if (found := table.find(name))]:
        raise table.error(
            clashes[0],
            f"{results.name} gives a column of that name too. Rename or remove this one.",
        )
    stored, missing = {**table.stored, **made}, {**table.missing, **missing}
    table = replace(table, name=f"{table.name} with its results", stored=stored, missing=missing)
    return Joined(table, results.key, cases, hours, orders)


def counts(results: Results, tests: Iterable[RecordedTest]) -> list[str]:
    """Notes that quote no result, and that nothing reported after a case's last window changes."""
    histories = sorted(results.histories.values(), key=lambda history: history.test.name)
    total = sum((history.counts for history in histories), Counter()) + results.counts
    in_words = {test.name for test in tests if test.words}
    worded = [history for history in histories if history.test.name in in_words]
    numeric = [history for history in histories if history not in worded]

    def by_test(kind: str, only: list[History]) -> str:
        found = [history.test.name for history in only if history.counts[kind]]
        amount = sum(history.counts[kind] for history in only)
        return f"{amount:,}" + (f", of {listing(found)}" if found else "")

    notes = [
        *results.notes,
        f"Results without a case, which are left out: {total['without a case']:,}.",
        f"Duplicate results, which count once: {total['duplicates']:,}.",
        f"Text results among numbers, which are passed over: {by_test('words', numeric)}.",
    ]
    if worded:
        notes.append(f"Text results that are kept as text: {by_test('words', worded)}.")
    if valueless := total["results"] - total["numbers"] - total["words"]:
        notes.append(f"Results without a value, or with a word or code for none: {valueless:,}.")
    if total["converted"]:
        notes.append(f"Results converted to their test's unit: {by_test('converted', histories)}.")
    if total["pending"]:
        notes.append(
            "Results that were collected before a decision and reported after it, and so are "
            f"neither known nor bought there: {total['pending']:,}."
        )
    if total["without a time"]:
        notes.append(
            "Warning: results without the time of their report may have come at any time, and "
            f"are left out: {total['without a time']:,}."
        )
    if results.roles and not results.roles["reported"]:
        notes.append(
            f"Warning: {results.name} does not say when a result was reported, so it is taken to "
            "be known as soon as it was collected."
        )
    return notes
