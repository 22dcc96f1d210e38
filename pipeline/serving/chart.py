"""One patient's FHIR resources as a policy's columns, by the rules for records in training."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.records import DECISION_TIME, RecordedTest
from afa.core.saved_method import SavedMethod
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.measurements import unit_key
from afa.reading.cells.missing import numeric_codes
from afa.reading.cells.spelling import name_key, quote
from afa.reading.records.units import conversion, is_known_unit, read_unit
from pipeline.serving.fhir import (
    Coding,
    Component,
    Concept,
    IncompleteError,
    Quantity,
    Resource,
    Span,
)

HOUR = timedelta(hours=1)
DEFAULT_WINDOW = 24  # hours
CLOCK_ERROR = timedelta(minutes=5)  # by which the record system's clock may be ahead
CORRECTED = ("amended", "corrected")
# LOINC codes, and names for a column without a code, of what `Patient` tells.
AGE = {"30525-0", "21612-7", "29553-5", "age"}
SEX = {"46098-0", "76689-9", "sex", "gender"}


class Source(NamedTuple):
    """Where one test's values come from."""

    test: RecordedTest
    column: Column  # one that it fills, by which its values are checked
    codings: dict[str, Coding]  # by search token; none for what `Patient` tells
    of_patient: str | None = None  # age or sex


class Result(NamedTuple):
    value: Any  # None if there is none, and the InputError if it cannot be read
    collected: Span
    reported: datetime
    final: bool = True
    misdated: bool = False  # one of its times is faulty
    rank: tuple[Any, ...] = ()  # of one sample's results, the greatest counts


@dataclass
class Chart:
    """By column. A test that is neither among the values nor pending has not been ordered."""

    values: dict[str, Any] = field(default_factory=dict)  # as in `Result`
    pending: set[str] = field(default_factory=set)
    latest: dict[str, list[Any]] = field(default_factory=dict)  # as `_may_be_latest` gives them
    hours: float | None = None  # the decision time, for a policy that was trained on records
    closed: str | None = None  # why the policy has no question to answer now

    @property
    def results(self) -> dict[str, Any]:
        return {name: v for name, v in self.values.items() if isinstance(v, float | str)}


class Reader:
    """`window` is how many hours a result lasts, unless training on records has settled that."""

    def __init__(self, method: SavedMethod, window: float | None) -> None:
        schema, profile = method.schema, method.profile
        self._records, self._columns = schema.records, {c.name: c for c in schema.columns}
        if self._records and window:
            raise InputError("--window: this policy was trained on records, and keeps their window")
        self._window = (self._records.window if self._records else window or DEFAULT_WINDOW) * HOUR
        self._recorded = self._records.tests if self._records else ()
        made = {DECISION_TIME, *(name for test in self._recorded for name in test.columns)}
        tests = [*self._recorded, *(_test_of(c) for c in schema.columns if c.name not in made)]
        self.sources = {test.name: self._source(test) for test in tests}
        # A code that several tests share is their panel's. It orders them, and names no result.
        counts = Counter(code for source in self.sources.values() for code in source.codings)
        self.codes = {c: n for n, s in self.sources.items() for c in s.codings if counts[c] == 1}
        read = {*self.codes.values(), *(n for n, s in self.sources.items() if s.of_patient)}
        self.unread = {name for test in tests if test.name not in read for name in test.columns}
        # Earlier results are stale from an age that is far beyond those of training.
        ages = [at for at, c in enumerate(schema.columns) if c.unit == "h" and c.name in made]
        self._oldest = np.nanmax([0, *(profile.extremes[ages, 1] if profile else ())]) * HOUR

    def _source(self, test: RecordedTest) -> Source:
        column = next(self._columns[name] for name in test.columns if name in self._columns)
        marks = {code.rpartition("|")[2] for code in test.codes} or {name_key(test.name)}
        if marks & SEX or any(code.startswith(("male=", "female=")) for code in test.codes):
            return Source(test, column, {}, "sex" if _sexes(test, column) else None)
        if marks & AGE:
            return Source(test, column, {}, "age" if column.kind == "numeric" else None)
        return Source(test, column, {one.token: one for one in map(Coding.listed, test.codes)})

    def ordered_by(self, orders: Iterable[Resource]) -> set[str]:
        named = {token for order in orders if not order.doNotPerform for token in order.code.tokens}
        return {name for name, source in self.sources.items() if named & source.codings.keys()}

    def read(
        self,
        patient: Resource,
        observations: list[Resource],
        orders: Iterable[Resource],
        *,
        start: datetime,  # the encounter's; without records, now
        now: datetime,
        paged: bool = False,
    ) -> Chart:
        chart, decision, since = Chart(), now, now - self._window
        if self._records:
            times = [start + hours * HOUR for hours in self._records.at]
            decision = max((time for time in times if time <= now), default=times[0])
            since = min(start, decision - self._oldest)
            chart.hours = round((decision - start) / HOUR, 6)
            if DECISION_TIME in self._columns:
                chart.values[DECISION_TIME] = chart.hours
            if not decision <= now <= decision + self._window:
                chart.closed = "It is outside the policy's decision times."
        # Later pages do not matter once the newest come first, and reach back far enough.
        spans = [one.collected for one in observations if one.collected]
        newest_first = all(one.last >= other.first for one, other in pairwise(spans))
        if paged and not (newest_first and spans and spans[-1].last < since):
            raise IncompleteError("the observations go on in another page; send them in one")

        results = self._results(observations, min(since, now - self._window), now)
        for name, source in self.sources.items():
            own = results[name]
            if source.of_patient:
                value = _of_patient(source, patient, start.date())
                own = [Result(value, Span(start, start), start)]
            chart.latest[source.column.name] = _may_be_latest(own, now - self._window)
            if any(result.misdated and result.collected.last >= since for result in own):
                error = InputError(f"A time of {quote(name)} lacks its zone, or cannot be read.")
                chart.values |= dict.fromkeys(self._columns.keys() & source.test.columns, error)
            else:
                usable = [result for result in own if result.collected.first >= since]
                self._enter(chart, source.test, usable, decision)
        for name, value in chart.results.items():
            try:
                encode_value(self._columns[name], value)
            except InputError as error:  # it is impossible, and would spoil a pilot's table too
                chart.values[name] = error
        active = [
            order
            for order in orders
            if order.status == "active"
            and abs((order.authoredOn or Span(now, now)).end_by(now) - decision) <= self._window
        ]
        chart.pending |= self.ordered_by(active) - chart.values.keys()
        return chart

    def _enter(
        self, chart: Chart, test: RecordedTest, own: list[Result], decision: datetime
    ) -> None:
        """One test's results, the latest last."""
        if test in self._recorded:  # as `History` chooses: the last before, and the first since
            known = [r for r in own if r.final and r.value is not None and r.reported <= decision]
            if known:
                last, hours = known[-1].value, (decision - known[-1].collected.first) / HOUR
                for column in self._columns.keys() & {test.last, test.age}:
                    chart.values[column] = hours if column == test.age else last
            if test.free or test.name not in self._columns:
                return
            own = [r for r in own if decision <= r.collected.first and r not in known]
            own = [r for r in own if r.reported <= decision + self._window]
            own.sort(key=lambda result: decision - result.collected.first)
        if usable := [result for result in own if result.final and result.value is not None]:
            chart.values[test.name] = usable[-1].value
        elif not all(result.final for result in own):
            chart.pending.add(test.name)
        elif own:
            chart.values[test.name] = None

    def _results(
        self, observations: Iterable[Resource], since: datetime, now: datetime
    ) -> dict[str, list[Result]]:
        """By test, the latest last. Of one sample the last report counts, and then the greatest."""
        results = defaultdict[str, list[Result]](list)
        # Where training had no times of reports, a result was known once it was collected.
        timed = not self._records or self._records.timed_reports
        for one in observations:
            final = one.status in ("final", "cancelled", *CORRECTED)
            taken = one.collected or one.issued or (None if final else Span(now, now))
            if one.status == "entered-in-error" or not taken:
                continue
            if taken.last < since or taken.first > now + CLOCK_ERROR:
                continue
            issued = max(taken.end_by(now), (one.issued or taken).end_by(now))
            reported = issued if timed else taken.end_by(now)
            misdated = taken.faulty or (one.issued or taken).faulty
            for part in (one, *one.component):
                done = final and not (part.absent and "temp-unknown" in part.absent.tokens)
                for name in {self.codes[t] for t in part.code.tokens if t in self.codes}:
                    nothing = part.absent or one.status == "cancelled"
                    value = None if nothing else _value(part, self.sources[name])
                    size = value if isinstance(value, float) else np.inf
                    rank = taken.first, issued, one.status in CORRECTED, size
                    results[name].append(Result(value, taken, reported, done, misdated, rank))
        for own in results.values():
            own.sort(key=lambda result: result.rank)
        return results


def _may_be_latest(results: list[Result], since: datetime) -> list[Any]:
    """The value of the last sample `since`, though it be preliminary; or of all that may be it."""
    by_sample = {result.collected: result.value for result in results if result.value is not None}
    newest = max([since, *(span.first for span in by_sample)])
    return [value for span, value in by_sample.items() if span.last >= newest]


def _test_of(column: Column) -> RecordedTest:
    unit, equals = read_unit(column.unit or "") or (column.unit, ())
    return RecordedTest(column.name, column.codes, unit, equals, column.missing)


def _sexes(test: RecordedTest, column: Column) -> dict[str, str]:
    """By `Patient.gender`. What 0 and 1 stand for is never guessed: `code` says `male=1`."""
    spelt = {"m": "male", "man": "male", "f": "female", "woman": "female"}
    sexes = {spelt.get(name_key(word), name_key(word)): word for word in column.categories}
    sexes |= dict(code.split("=", 1) for code in test.codes if "=" in code)
    return sexes if {"male", "female"} <= sexes.keys() else {}


def _of_patient(source: Source, patient: Resource, day: date) -> Any:
    if source.of_patient == "sex":
        sex = _sexes(source.test, source.column).get(patient.gender or "")
        return float(sex) if sex and sex.isdecimal() and source.column.kind == "numeric" else sex
    try:
        born = date.fromisoformat(patient.birthDate or "")
    except ValueError:
        return None  # a year alone leaves the age in doubt
    months, days = 12 * (day.year - born.year) + day.month - born.month, (day - born).days
    months -= day.day < born.day
    ages = {"y": months // 12, "a": months // 12, "mo": months, "wk": days // 7, "d": days}
    age = ages.get(unit_key(source.test.unit or "y"))
    return None if age is None or days < 0 else float(age)


def _value(part: Component, source: Source) -> Any:
    """A raw value in the column's unit or spelling; None; or the reason why it is neither."""
    column, text = source.column, part.text
    if isinstance(part.quantity, dict):
        return InputError(f"{quote(column.name)} has a malformed quantity.")
    if (quantity := part.quantity or Quantity(value=part.count)).value is not None:
        return _in_unit(quantity.value, quantity, source)
    if isinstance(text, bool):
        return "yes" if text else "no"
    if column.kind == "date" or column.form == "hours":
        return text and text.partition("T")[0]
    numeric = column.kind == "numeric"
    if part.unfit or (numeric and (part.concept or re.match(r"\W*[0-9]", text or ""))):
        return InputError(f"{quote(column.name)} is a range, ratio, code or text: no quantity.")
    if numeric or not (part.concept or text):  # among numbers, "haemolysed" is no result
        return None
    word = _category(part.concept or Concept(text=text), column)
    unknown = f"{quote(column.name)} is none of the categories of training."
    return InputError(unknown) if word == "" else word


@lru_cache(maxsize=1024)  # reading a word takes milliseconds
def _category(concept: Concept, column: Column) -> str | None:
    """None for a word that says there is no result, and empty if no word is known."""
    named = (word for one in concept.coding for word in (one.display, one.code))
    for word in filter(None, [concept.text, *named]):
        with suppress(InputError):
            return None if np.isnan(encode_value(column, word)) else word
    return ""


def _in_unit(number: float, quantity: Quantity, source: Source) -> float | InputError | None:
    test, limit = source.test, np.float32(source.column.critical_high)
    if test.missing and number in numeric_codes(test.missing):
        return None
    if number > 0 and quantity.comparator in ("<", "<="):
        number /= 2  # as `read_numeric` reads <5
    if found := _conversion(quantity.code, quantity.unit, test.unit, test.equals):
        number = float(number * found[0] + found[1])
        beyond = quantity.comparator == ">" and np.float32(number) == limit
        return float(np.nextafter(limit, np.float32(np.inf))) if beyond else number
    return InputError(
        f"{quote(test.name)} is in {quantity.code or quantity.unit or 'no unit'}, and the price "
        f"list's `unit` is {test.unit or 'empty'}."
    )


@lru_cache(maxsize=1024)
def _conversion(
    code: str | None, shown: str | None, unit: str | None, equals: tuple[tuple[float, str], ...]
) -> tuple[float, float] | None:
    """By the unit's `code`; by how it is `shown` only if the code says nothing that afa knows."""
    target, coded = _from_ucum(unit), _from_ucum(code or shown)
    for plain in [coded] if not shown or is_known_unit(coded) else [coded, _from_ucum(shown)]:
        if plain == target:
            return 1, 0
        if plain and target and (found := conversion(plain, target, equals)):
            return found
    return None


def _from_ucum(unit: str | None) -> str:
    """As laboratories write it; empty for a plain number. An annotation in braces means nothing."""
    plain = re.sub(r"\{[^}]*\}|_(?:av|i)(?=\])", "", unit or "").strip()
    plain = re.sub(r"^(?:bpm|(?:beats|breaths)/min(?:ute)?)$", "/min", plain)
    return {"a": "y", "1": "", "[pH]": "", "pH": ""}.get(plain, plain)
