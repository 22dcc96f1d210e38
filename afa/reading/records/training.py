"""Records for training: the price list names the tests, and grows by their earlier results."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.prices import PriceList
from afa.core.records import DECISION_TIME, LAST, RecordedTest, Records
from afa.reading.cells.kinds import guess_form, guess_kind
from afa.reading.cells.missing import tidy_code
from afa.reading.cells.missing_codes import declare_missing
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import Names, close_match, listing, quote, tidy
from afa.reading.cells.suspects import is_named_as_id
from afa.reading.files.sources import TableSource
from afa.reading.prices import (
    OF_THE_VALUES,
    by_fullness,
    read_price_file,
    read_price_table,
)
from afa.reading.records.headings import holds_dates, read_headings, refuse_unnamed
from afa.reading.records.joined import Joined, counts, derived_names, join
from afa.reading.records.results import Results, Timeline, read_timeline
from afa.reading.records.times import read_duration
from afa.reading.records.units import names_a_unit, read_unit
from afa.reading.spec import TableKeys

DEFAULT_AT, DEFAULT_WINDOW = 0, 24  # hours
MOST_DECISIONS = 1000
MOST_COMPARED = 300  # names, to find one that is misspelt
FEWEST_TO_COPY = 8  # results
_BIRTH = re.compile("(?i)birth|born|dob")
_SODIUM = re.compile("(?i)sodi|natri|(?<![a-z])na(?![a-z])")


@dataclass(frozen=True)
class TrainingRecords:
    """What `dataset_from_table` goes on with."""

    joined: Joined
    prices: RawTable
    keys: TableKeys
    records: Records
    summaries: list[str]  # to be shown, and not kept: they count what came too late

    def distinct(self, kept: RawTable) -> np.ndarray:
        """[rows] bool. With fewer results, rows agree because the same tests were not done."""
        names = {name for test in self.records.tests for name in (test.name, test.last)}
        filled = (kept.verbatim(n).is_not_null().to_numpy() for n in names & set(kept.columns))
        return sum(filled, np.zeros(len(kept))) >= FEWEST_TO_COPY

    def brief(self, notes: list[str]) -> list[str]:
        """Without a line on each test's age, which would double the summary."""
        ages = [quote(test.age) for test in self.records.tests]
        return [n for n in notes if n.startswith("Warning") or not any(age in n for age in ages)]

    def complete(self, dataset: Dataset, kept: RawTable) -> Dataset:
        """With how the records were read, and what its features cost in the rows `kept`."""
        used = {column.heading for column in dataset.schema.columns}
        tests = tuple(test for test in self.records.tests if used & set(test.columns))
        schema = replace(dataset.schema, records=replace(self.records, tests=tests))
        splits = dataset.train, dataset.validation, dataset.test
        every, billed = Cases.join(list(splits)), np.zeros(len(kept))
        billed[every.ids] = self.joined.billed(schema, kept.take(every.ids), every.values)
        train, validation, test = (replace(cases, billed=billed[cases.ids]) for cases in splits)
        return replace(dataset, schema=schema, train=train, validation=validation, test=test)


def read_records(
    cases: RawTable, label: str, source: TableSource, prices: TableSource | None, keys: TableKeys
) -> TrainingRecords:
    if prices is None:
        raise InputError(
            "--results needs a price list, which names the tests to use: give --prices, with the "
            "price 0 for what is only ever known, such as vital signs."
        )
    notes = list(cases.notes)
    listed = read_price_table(prices, keys.encoding, notes).compact()
    headings = read_headings(keys.headings, keys.start)
    tests, own_codes = _listed_tests(listed, cases, keys)
    at, window = _read_times(keys)
    records = Records(at, window, tests, tuple(sorted(headings.named.items())))
    label = cases.require(label, "the label")
    measured = [name for name in cases.columns if name != label and not is_named_as_id(name)]
    code_notes: list[str] = []
    cases = declare_missing(cases, own_codes, label, measured, code_notes)

    ignored = {label, *map(cases.find, keys.ignore)}
    priced = map(cases.find, listed.text("column").drop_nulls())
    own = [name for name in priced if name and name not in ignored]  # the cases' own features

    timeline = read_timeline(cases, records, headings, notes)
    if not timeline.ends and "end" not in headings.named and any(at):
        explained = {*own, *ignored, *timeline.starts, cases.find(keys.split_by or "")}
        others = (n for n in sorted(set(cases.columns) - explained) if not _BIRTH.search(n))
        refuse_unnamed(cases, "end", [name for name in others if holds_dates(cases, name)])
    if ends := [name for name in own if name in timeline.ends]:
        problem = "when a case ends is not known at a decision. Take it off the price list."
        raise cases.error(ends[0], problem)
    results = Results(timeline, records, headings)
    results.read(source, keys.encoding)
    if not any(h.counts["numbers"] or h.counts["words"] for h in results.histories.values()):
        raise InputError(_why_none(results, listed))
    if any(history.counts["coded"] for history in results.histories.values()):
        code_notes = [note for note in code_notes if not note.startswith("Warning")]
    records = replace(
        records,
        tests=_found_tests(results, listed, own, keys),
        timed_reports=bool(results.roles["reported"]),
        missing=tuple(code for name in timeline.ends for code in cases.missing.get(name, ())),
        notation=timeline.notation,
    )
    joined = join(timeline, results, records)
    notes += [*code_notes, _how_read(timeline, results, records), *counts(results, records.tests)]
    used = (label, results.key, *own, *map(cases.find, keys.compare))
    if unlisted := [name for name in cases.columns if name not in used]:
        notes.append(
            f"Columns that the price list does not name are left out: {listing(unlisted)}."
        )
    summary = (
        f"Results: {results.counts['rows']:,}, of which {results.counts['of other tests']:,} are "
        f"of tests that the price list does not name, and {results.counts['late']:,} were "
        "reported after their case's last window."
    )
    return TrainingRecords(
        joined=replace(joined, table=replace(joined.table, notes=tuple(notes))),
        prices=_with_earlier_results(listed, joined.table, records),
        keys=_for_the_table(keys, joined, records, unused=[*unlisted, results.key]),
        records=records,
        summaries=[summary, *_likely_misspelt(results, tests, own)],
    )


def _read_times(keys: TableKeys) -> tuple[tuple[float, ...], float]:
    at = sorted({read_duration(time, "--at") for time in keys.at or [DEFAULT_AT]})
    window = read_duration(DEFAULT_WINDOW if keys.window is None else keys.window, "--window")
    if window == 0:
        raise InputError("--window: in no time at all, no test can be bought. Give one like 24h.")
    if len(at) > MOST_DECISIONS:
        raise InputError(f"--at: more than {MOST_DECISIONS:,} decision times, the limit.")
    return tuple(at), window


def _listed_tests(
    listed: RawTable, cases: RawTable, keys: TableKeys
) -> tuple[tuple[RecordedTest, ...], list[str | float]]:
    """All that the results may hold; and the codes for a missing value that the cases may."""
    written = listed.text("column")
    names = Names(map(tidy, written.drop_nulls()))
    missing: dict[str | None, list[str]] = {None: []}
    own_codes = []
    for entry in keys.missing:
        named, _, code = str(entry).rpartition("=")
        test = None if cases.find(named) else names.find(named.removesuffix(LAST))
        if test or not cases.find(named):
            missing.setdefault(test, []).append(tidy_code(code if test else entry))
        if not test:
            own_codes.append(entry)

    ignored, tests = set(map(names.find, keys.ignore)), {}
    codes, units = listed.entries("code"), listed.entries("unit")
    for row in by_fullness(listed):
        cell, code, unit = written[row], codes[row], units[row]
        if cell is None or (name := str(names.find(cell))) in ignored:
            continue
        if not code and _SODIUM.search(name) and "code" in listed.columns:
            code = listed.text("code")[row] or ""  # for any other test, NA is R's empty cell
        if (read := read_unit(unit) if names_a_unit(unit) else (None, ())) is None:
            problem = f"{quote(unit)} is not a unit, or two like mg/dL = 88.4 umol/L."
            raise listed.error("unit", problem, row)
        tests[name] = RecordedTest(
            name,
            codes=tuple(filter(None, map(tidy, code.split(";")))),
            unit=read[0],
            equals=read[1],
            missing=(*missing[None], *missing.get(name, ())),
        )
    return tuple(tests.values()), own_codes


def _why_none(results: Results, listed: RawTable) -> str:
    if not results.counts["rows"]:
        return f"There are no rows in {results.name}."
    if results.histories:
        return (
            f"In {results.name}, no listed test has a value in {listing(results.roles['value'])}."
        )
    if results.counts["late"] or results.counts["without a time"]:
        return (
            f"{results.name} has no result of a listed test that was reported before a window "
            "closed. Check --start, --at and --window."
        )
    return (
        f"{listed.name} names none of the tests in {listing(results.roles['test'])} of "
        f"{results.name}. Write them as there, under `column` or under `code`."
    )


def _likely_misspelt(
    results: Results, tests: tuple[RecordedTest, ...], own: list[str]
) -> list[str]:
    found = Names([*own, *(history.test.name for history in results.histories.values())])
    absent = [test.name for test in tests if not found.find(test.name)][:MOST_COMPARED]
    others = results.tests.unlisted[:MOST_COMPARED]
    return [
        f"Warning: {quote(name)} of the price list has no results. If it is {quote(close)}, write "
        "it so, or give that as its `code`."
        for name in absent
        if not name.isdigit() and (close := close_match(name, others))
    ]


def _found_tests(
    results: Results, listed: RawTable, own: list[str], keys: TableKeys
) -> tuple[RecordedTest, ...]:
    """Those that have results, with what these and the prices show of each."""
    histories = [history for _, history in sorted(results.histories.items())]
    names = list(dict.fromkeys([*own, *(history.test.name for history in histories)]))
    data = RawTable(results.name, dict.fromkeys(names, pl.Series()), np.arange(0))
    features = read_price_file(listed, data, names, notes=[]).features
    free = PriceList(features).free
    free_names = {name for at in np.flatnonzero(free) for name in features[at].columns}
    kinds = {data.find(name.removesuffix(LAST)): kind for name, kind in keys.columns.items()}
    return tuple(
        replace(
            history.test,
            unit=history.unit,
            free=(name := history.test.name) in free_names,
            words=kinds[name] != "numeric" if name in kinds else history.is_text,
        )
        for history in histories
    )


def _how_read(timeline: Timeline, results: Results, records: Records) -> str:
    roles = {**results.roles, "start": timeline.starts}
    found = "; ".join(f"{role} {listing(names)}" for role, names in roles.items() if names)
    at = ", ".join(f"{hours:g}" for hours in records.at)
    return f"Records: {found}. Decided at {at} h, with a window of {records.window:g} h."


def _with_earlier_results(listed: RawTable, table: RawTable, records: Records) -> RawTable:
    """The price list with a free row for each column that tells of the time before the decision."""
    tests = {test.name: test for test in records.tests}
    names = [name or "" for name in map(Names(tests).find, listed.text("column"))]
    describing = {names[row]: row for row in by_fullness(listed)}
    costless = dict.fromkeys(listed.columns) | {"price": "0"}
    of_values = {name: cell for name, cell in costless.items() if name not in OF_THE_VALUES}
    # Each new row is one of `listed`, with some cells changed.
    kept: list[tuple[int, dict[str, str | None]]] = []
    added: list[tuple[int, dict[str, str | None]]] = []
    for row, test in enumerate(map(tests.get, names)):
        unit = {"unit": test.unit} if test else {}
        if test is None or not test.free:
            kept.append((row, unit))
        if test is not None and row == describing[test.name]:
            panel = f"Last {test.name}" if test.age in table.columns else None
            added.append((row, of_values | unit | {"column": test.last, "panel": panel}))
            added.append((row, costless | {"column": test.age, "panel": panel, "unit": "h"}))
    added.append((0, costless | {"column": DECISION_TIME, "unit": "h"}))
    added = [(row, change) for row, change in added if change["column"] in table.columns]
    rows, changes = zip(*added, *kept, strict=True)  # in this order, as the last may be a total
    extended = listed.take(np.array(rows)).compact()
    stored, numbers = dict(extended.stored), dict(extended.true_numbers)
    for heading in dict.fromkeys([*listed.columns, "panel", "unit"]):
        cells = stored.get(heading, pl.repeat(None, len(rows), eager=True))
        changed = pl.Series([heading in change for change in changes])
        new = pl.Series([change.get(heading) for change in changes], dtype=pl.String)
        if heading in ("column", "panel", "unit") or not cells.dtype.is_numeric():
            cells = cells.cast(pl.String)
        stored[heading] = new.cast(cells.dtype).zip_with(changed, cells)
        if heading in numbers:
            numbers[heading] = numbers[heading].set(changed, None)
    return replace(extended, stored=stored, true_numbers=numbers)


def _for_the_table(
    keys: TableKeys, joined: Joined, records: Records, unused: list[str]
) -> TableKeys:
    """What the user said of a test holds for its columns. Codes have been applied already."""
    table = joined.table
    columns = partial(derived_names, records, table=table)
    numeric = [test.name for test in records.tests if not test.words]
    kinds = dict.fromkeys(columns(numeric), "numeric")
    for name in columns(test.name for test in records.tests if test.words):
        if guess_kind(table, name) == "numeric" and guess_form(table.cells(name)) == "plain":
            kinds[name] = "categorical"  # or its words would be refused as slips
    kinds |= {one: kind for name, kind in keys.columns.items() for one in columns([name])}
    return keys.model_copy(
        update={
            "ignore": (*unused, *filter(table.find, keys.ignore)),
            "allow": tuple(columns(keys.allow)),
            "columns": kinds,
            "missing": (),
            "group": keys.group or joined.key,
        }
    )
