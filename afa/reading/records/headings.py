"""Which columns of the records hold what: by MIMIC's, OMOP's and MEDS's headings, or as named."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.dates import is_date
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, name_key, quote
from afa.reading.splits.groups import heading_words

_WHEN = "(at|on|date|time|datetime|timestamp|dttm|dt|instant|offset|minutes|hours|days)"
_ID = "(id|no|nr|num|number|key)?"
# Matched to a heading's words, joined. An earlier pattern is preferred.
PATTERNS = {
    "case": (
        f"(icu|patientunit)?stay{_ID}",
        f"(hadm|visit(occurrence)?|encounter|admission|episode|case|record){_ID}|csn",
        f"(subject|person|patient){_ID}|mrn|pid",
    ),
    "test": (
        "itemid|(measurement|observation)conceptid",
        "(measurement|observation)sourcevalue",
        "(test|lab|item|analyte|parameter|component|variable|loinc)(name|code|id)?|code",
    ),
    "value": (
        "valuenum|valueasnumber|numericvalue",
        "value|valuesourcevalue|valueasstring|textvalue|(lab|test)?result(value)?",
        "valueasconceptid",
    ),
    "unit": ("valueuom|unitsourcevalue|(result)?(units?|uom)", "unitconceptid"),
    "collected": (
        f"(collect(ed|ion)?|drawn?|taken|sampled?|specimen){_WHEN}+|collected|drawn|taken|sampled",
        f"(chart|measurement|observation|effective|event){_WHEN}+|labresultoffset",
        "date|time|datetime|timestamp|minutes|hours?|days?",
    ),
    "reported": (
        f"(store|result|report|verification|release){_WHEN}+|labresultrevisedoffset"
        f"|(resulted|reported|verified|released|issued|available|validated|authori[sz]ed){_WHEN}*",
    ),
    "start": (
        "predictiontime",
        "intime",
        f"(visit|encounter)?start{_WHEN}*|(admit(ted)?|admission|arrival|arrived){_WHEN}*",
    ),
    "end": (
        f"(visit|encounter)?end(ed)?{_WHEN}*|(disch|(unit|hospital)?discharged?|death|died){_WHEN}*"
        "|outtime|dod",
    ),
}
MEANINGS = {
    "test": "names each result's test",
    "value": "holds the results",
    "collected": "says when each result was collected",
    "reported": "says when each result was reported",
    "unit": "gives each result's unit",
    "end": "says when each case ended",
}
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}
_SHORT = {"min": "minute", "mins": "minute", "h": "hour", "hr": "hour", "hrs": "hour"}
_WITH_UNIT = re.compile(rf"(?i)(.+) in ({'|'.join(SECONDS)})s?")


@dataclass(frozen=True)
class Headings:
    """`named` gives a role its columns, such as "died, discharged" or "stay in days"."""

    named: Mapping[str, str] = field(default_factory=dict)
    training: bool = True  # later, a table that lacks what is named may have the usual headings

    def columns(self, table: RawTable, role: str) -> list[str]:
        """The best first. For all but times, a later one fills the gaps of an earlier one."""
        found = list(self._named(table, role))
        if found or self.named.get(role) == "":  # the user may say that no column has this role
            return found
        if role in self.named and self.training:
            table.require(self.named[role], f"named as the {role}")
        by_rank = _recognised(table, role)
        if role in ("start", "end"):  # without a word of time, as in `admitted`, it may be a flag
            taken = self._named(table, "start")
            by_rank = [
                [n for n in names if n not in taken and _is_time(table, n)] for names in by_rank
            ]
        if role in ("collected", "start"):
            return next(filter(None, by_rank), [])
        return list(dict.fromkeys(chain(*by_rank)))

    def require(self, table: RawTable, role: str) -> list[str]:
        if not (found := self.columns(table, role)):
            raise InputError(
                f"{table.name} has no heading that afa knows for the column that {MEANINGS[role]}. "
                f"Name it with --headings {role}=COLUMN when training. The columns are "
                f"{listing(table.columns)}."
            )
        return found

    def link(self, cases: RawTable, results: RawTable) -> tuple[str, str]:
        """The column of each table that says which case a result belongs to."""
        if "case" in self.named:
            ours, theirs = (list(self._named(table, "case")) for table in (cases, results))
            if ours and theirs:
                shared = [name for name in ours if results.find(name) in theirs]
                return (shared[0], str(results.find(shared[0]))) if shared else (ours[0], theirs[0])
        if "case" not in self.named or not self.training:
            *stays, people = _recognised(cases, "case")
            shared = [name for name in cases.columns if results.find(name)]
            # A number that restarts with each patient names no case; nor does a result's own `id`.
            known = [n for n in chain(*stays) if n in shared and not _restarts(cases, n, people)]
            alone = len(shared) == 1 and not any(_recognised(results, "case"))
            for name in [*known, *people, *(shared if alone else [])]:
                if found := results.find(name):
                    return name, found
        raise InputError(
            f"{cases.name} and {results.name} share no column that says which case a result "
            "belongs to. Name it with --headings case=COLUMN when training, or with case=ONE,OTHER "
            f"if its headings differ. The results have {listing(results.columns)}."
        )

    def seconds_each(self, table: RawTable, role: str, name: str) -> float | None:
        """What 1 stands for in a column of times that are plain numbers, if anything says."""
        if unit := self._named(table, role).get(name):
            return SECONDS[unit]
        words = [_SHORT.get(word, word.removesuffix("s")) for word in heading_words(name).split()]
        if re.fullmatch("(labresult(revised)?|(unit|hospital)discharge)offset", name_key(name)):
            return SECONDS["minute"]  # as in eICU
        return next((SECONDS[word] for word in words if word in SECONDS), None)

    def _named(self, table: RawTable, role: str) -> dict[str, str | None]:
        """Those that `table` has, each with the unit that follows its name."""
        written, found = self.named.get(role, ""), dict[str, str | None]()
        for name in [written] if table.find(written) else map(str.strip, written.split(",")):
            timed = None if table.find(name) else _WITH_UNIT.fullmatch(name)
            if column := table.find(timed[1] if timed else name):
                found[column] = timed[2].lower() if timed else None
            elif name and found and role != "case" and self.training:
                table.require(name, f"named as the {role}")
        return found


def read_headings(given: Mapping[str, str], start: str | None) -> Headings:
    named = {name_key(role): columns.strip() for role, columns in given.items()}
    if unknown := [role for role in named if role not in PATTERNS]:
        raise InputError(f"--headings: {quote(unknown[0])} is not one of {listing(PATTERNS)}.")
    return Headings(named if start is None else named | {"start": start})


def refuse_unnamed(table: RawTable, role: str, likely: list[str]) -> None:
    """To pass over a column that has one of these roles would misread the records unnoticed."""
    if likely:
        raise table.error(
            likely[0],
            f"it may be the column that {MEANINGS[role]}. If so, train with --headings "
            f"{shlex.quote(f'{role}={likely[0]}')}; if no column does, with --headings {role}=",
        )


def holds_dates(table: RawTable, name: str) -> bool:
    """By its first cells."""
    if not table.is_usable(name):
        return False
    first = table.verbatim(name).drop_nulls().head(100).cast(pl.String).str.strip_chars()
    return bool(is_date(first).sum() > (first != "").sum() / 2)


def _is_time(table: RawTable, name: str) -> bool:
    words = heading_words(name)
    return holds_dates(table, name) or bool(re.search(f"{_WHEN}$", words))


def _restarts(table: RawTable, name: str, people: list[str]) -> bool:
    ids = table.text(name)
    return any(
        pl.DataFrame([ids, table.text(one).alias("")]).n_unique() > ids.n_unique() for one in people
    )


def _recognised(table: RawTable, role: str) -> list[list[str]]:
    joined = {name: heading_words(name).replace(" ", "") for name in table.columns}
    return [
        [name for name, words in joined.items() if re.fullmatch(pattern, words)]
        for pattern in PATTERNS[role]
    ]
