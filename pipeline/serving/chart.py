"""One patient's FHIR resources as a policy's columns, by the rules for records in training."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.records import DECISION_TIME, RecordedTest
from afa.core.training_profile import SavedMethod
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.measurements import unit_key
from afa.reading.cells.missing import numeric_codes
from afa.reading.cells.spelling import name_key, quote
from afa.reading.records.units import conversion, read_unit
from pipeline.serving.fhir import Coding, Component, Concept, Quantity, Resource, tokens
from pipeline.serving.following import Known

HOUR = timedelta(hours=1)
DEFAULT_WINDOW = 24  # hours
CLOCK_ERROR = timedelta(minutes=5)  # by which the record system's clock may be ahead
FINAL, NEVER = ("final", "amended", "corrected"), "entered-in-error"
# LOINC codes, and names for a column without a code, of what `Patient` tells.
AGE = {"30525-0", "21612-7", "29553-5", "age"}
SEX = {"46098-0", "76689-9", "sex", "gender"}
_NUMBER = re.compile(r"\W*[0-9]")


@dataclass(frozen=True)
class Source:
    """Where one test's values come from."""

    test: RecordedTest
    column: Column  # one that it fills, by which its values are checked
    codes: frozenset[str]  # as search tokens; none for what `Patient` tells
    of_patient: str | None  # age or sex

    def is_named_by(self, code: str) -> bool:
        return Coding.listed(code).token in self.codes


class Result(NamedTuple):
    collected: datetime
    reported: datetime
    final: bool
    value: Any  # None if there is none, and the InputError if it cannot be read


@dataclass
class Chart(Known):
    hours: float | None = None  # the decision time, for a policy that was trained on records
    closed: str | None = None  # why the policy has no question to answer now
    latest: dict[str, Any] = field(default_factory=dict)  # if recent, though it be preliminary

    def enter(self, name: str, value: Any) -> None:
        if isinstance(value, InputError):
            self.unreadable[name] = str(value)
        else:
            self.values[name] = value


class Reader:
    """`window` is how many hours a result lasts, unless training on records has settled that."""

    def __init__(self, method: SavedMethod, window: float | None) -> None:
        schema, profile = method.schema, method.profile
        self._records, self._columns = schema.records, {c.name: c for c in schema.columns}
        if self._records and window:
            raise InputError("--window: this policy was trained on records, and keeps their window")
        self.window = (self._records.window if self._records else window or DEFAULT_WINDOW) * HOUR
        self._recorded = {test.name: test for test in self._records.tests} if self._records else {}
        made = {DECISION_TIME, *(name for t in self._recorded.values() for name in t.columns)}
        own = [_test_of(column) for column in schema.columns if column.name not in made]
        tests = [*self._recorded.values(), *own]
        # A code that several tests share is their panel's. It orders them, and names no result.
        counts = Counter(token for test in tests for token in tokens(test.codes))
        self._shared = {token for token, count in counts.items() if count > 1}
        self.sources = {test.name: self._source(test) for test in tests}
        self.codes = {code: name for name, s in self.sources.items() for code in s.codes}
        # Earlier results are stale from an age that is far beyond those of training.
        ages = [at for at, c in enumerate(schema.columns) if c.unit == "h" and c.name in made]
        self._oldest = np.nanmax([0, *(profile.extremes[ages, 1] if profile else ())]) * HOUR

    def _source(self, test: RecordedTest) -> Source:
        column = next(self._columns[n] for n in (test.name, *test.columns) if n in self._columns)
        marks = {code.rpartition("|")[2] for code in test.codes} or {name_key(test.name)}
        if marks & SEX or any(code.startswith(("male=", "female=")) for code in test.codes):
            return Source(test, column, frozenset(), "sex" if _sexes(test, column) else None)
        if marks & AGE:
            return Source(test, column, frozenset(), "age" if column.kind == "numeric" else None)
        return Source(test, column, frozenset(tokens(test.codes) - self._shared), None)

    def is_read(self, column: str) -> bool:
        found = (s for s in self.sources.values() if column in s.test.columns)
        return all(source.codes or source.of_patient for source in found)

    def read(
        self, patient: Resource, observations: list[Resource], start: datetime, now: datetime
    ) -> Chart:
        """`start` is the encounter's, and counts only for a policy for records."""
        chart, (decision, since) = Chart(), self.moments(start, now)
        if records := self._records:
            chart.hours = round((decision - start) / HOUR, 6)
            if DECISION_TIME in self._columns:
                chart.values[DECISION_TIME] = chart.hours
            if not decision <= now <= decision + self.window:
                chart.closed = "It is outside the policy's decision times."
        results = self._results(observations, now)
        for name, source in self.sources.items():
            own = [result for result in results.get(name, ()) if result.collected >= since]
            if source.of_patient:
                moment = start if records else now
                own = [Result(moment, moment, True, _of_patient(source, patient, moment.date()))]
            recent = [r for r in own if r.value is not None and r.collected >= now - self.window]
            if recent:
                chart.latest[source.column.name] = max(recent, key=_recency).value
            if name in self._recorded:
                self._enter_recorded(chart, source.test, own, decision)
            else:
                self._enter(chart, name, own, first=False)
        return chart

    def moments(self, start: datetime, now: datetime) -> tuple[datetime, datetime]:
        """From when orders count as this case's, and from when results do."""
        if not self._records:
            return now - self.window, now - self.window
        times = [start + hours * HOUR for hours in self._records.at]
        decision = max((time for time in times if time <= now), default=times[0])
        return decision, min(start, decision - self._oldest)

    def _enter_recorded(
        self, chart: Chart, test: RecordedTest, results: list[Result], decision: datetime
    ) -> None:
        """As `History` chooses: the last that was known at the decision, and the first since."""
        known = [r for r in results if r.final and r.value is not None and r.reported <= decision]
        if known:
            last = max(known, key=_recency)
            hours = (decision - last.collected) / HOUR
            for name in self._columns.keys() & {test.last, test.age}:
                chart.enter(name, hours if name == test.age else last.value)
        if not test.free and test.name in self._columns:
            closes = decision + self.window
            bought = [r for r in results if r.collected >= decision and r.reported <= closes]
            bought = [r for r in bought if r.reported > decision or not r.final]
            self._enter(chart, test.name, bought, first=True)

    def _enter(self, chart: Chart, name: str, results: list[Result], first: bool) -> None:
        if usable := [result for result in results if result.final and result.value is not None]:
            if first:
                earliest = min(result.collected for result in usable)
                usable = [result for result in usable if result.collected == earliest]
            chart.enter(name, max(usable, key=_recency).value)
        elif any(not result.final for result in results):
            chart.pending.add(name)
        elif results:
            chart.values[name] = None

    def _results(self, observations: Iterable[Resource], now: datetime) -> dict[str, list[Result]]:
        results: dict[str, list[Result]] = {}
        # Where training had no times of reports, a result was known once it was collected.
        timed = not self._records or self._records.timed_reports
        for one in observations:
            final = one.status in FINAL or one.status == "cancelled"
            first, last = one.collected or (now, now)
            if one.status == NEVER or (final and not one.collected) or last > now + CLOCK_ERROR:
                continue
            reported = max(last, one.issued[1]) if timed and one.issued else last
            for part in (one, *one.component):
                absent = part.dataAbsentReason
                awaited = bool(absent and "temp-unknown" in absent.tokens)
                for name in {self.codes[t] for t in part.code.tokens if t in self.codes}:
                    nothing = absent or one.status == "cancelled"
                    value = None if nothing else _value(part, self.sources[name])
                    result = Result(first, reported, final and not awaited, value)
                    results.setdefault(name, []).append(result)
        return results


def _recency(result: Result) -> tuple[datetime, datetime, float]:
    """Of one sample's results the last report counts, and then the greatest."""
    size = result.value if isinstance(result.value, float) else np.inf
    return result.collected, result.reported, size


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
    column, text = source.column, part.valueString or ""
    try:
        if part.valueInteger is not None:  # a count or a score, which has no unit to check
            return _in_unit(Quantity(value=part.valueInteger, unit=source.test.unit), source)
        if part.valueQuantity and part.valueQuantity.value is not None:
            return _in_unit(part.valueQuantity, source)
        if part.valueBoolean is not None:
            return "yes" if part.valueBoolean else "no"
        if column.kind == "date" or column.form == "hours":
            return (part.valueDateTime or "")[:10] or part.valueTime
        concept, numeric = part.valueCodeableConcept, column.kind == "numeric"
        if part.valueRange or part.valueRatio or (numeric and (concept or _NUMBER.match(text))):
            raise InputError(f"{quote(column.name)} is a range, ratio, code or text: no quantity.")
        # Among numbers, a word such as "haemolysed" is no result.
        return None if numeric else _category(concept or Concept(text=text), column)
    except InputError as error:
        return error


@lru_cache(maxsize=1024)  # reading a word takes milliseconds
def _category(concept: Concept, column: Column) -> str | None:
    for word in concept.words:
        with suppress(InputError):
            return None if np.isnan(encode_value(column, word)) else word
    if concept.words:
        raise InputError(f"{quote(column.name)} is none of the categories of training.")
    return None


def _in_unit(quantity: Quantity, source: Source) -> float | None:
    test, number = source.test, float(quantity.value or 0)
    if test.missing and number in numeric_codes(test.missing):
        return None
    if number > 0 and quantity.comparator in ("<", "<="):
        number /= 2  # as `read_numeric` reads <5
    target = _from_ucum(test.unit)
    for unit in [quantity.code, quantity.unit] if quantity.code else [quantity.unit]:
        if (plain := _from_ucum(unit)) == target and (unit or not quantity.code):
            return number
        if plain and target and (found := conversion(plain, target, test.equals)):
            return number * found[0] + found[1]
    raise InputError(
        f"{quote(test.name)} is in {quantity.code or quantity.unit or 'no unit'}, and the price "
        f"list's `unit` is {test.unit or 'empty'}."
    )


@lru_cache(maxsize=1024)
def _from_ucum(unit: str | None) -> str:
    """As laboratories write it; empty for a plain number. An annotation in braces means nothing."""
    plain = re.sub(r"\{[^}]*\}|_(?:av|i)(?=\])", "", unit or "").strip()
    plain = re.sub(r"^(?:bpm|(?:beats|breaths)/min(?:ute)?)$", "/min", plain)
    return {"a": "y", "1": "", "[pH]": "", "pH": ""}.get(plain, plain)
