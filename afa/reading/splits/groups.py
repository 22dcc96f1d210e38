"""Whom each row is about. A patient's rows share a split, and keep it when the table changes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from afa.reading.cells.dates import is_date
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote, value_key
from afa.reading.cells.suspects import is_free_text, is_named_as_id, is_named_as_person

FEWEST_PEOPLE = 4  # a column `patient` may also say inpatient or outpatient
FEWEST_IDS = 10  # fewer values are a code, or count a patient's visits
FEWEST_UNCLEAR_IDS = 25  # where the heading does not say of what
MOST_VISITS = 20  # on average, where only the values show whose rows they are
LARGEST_GROUP = 0.25  # of the rows
MOST_COMPARED_COLUMNS = 40
_NO_ID = "\0"  # starts the name of a row without an id; no cell can

# These are matched to a heading's words, in lower case and parted by spaces.
_NUMBER = r" ?(id|identifier|no|nr|nbr|num|number|nummer|key|ref|#)$"
_STAY = re.compile(
    rf"(stay|encounter|\benc|admission|\bh?adm|episode|\bcase|record|\bfall|account|\bchart"
    rf"|attendance|spell|hospitali[sz]ation){_NUMBER}|^(encounter|csn)$"
)
_VISIT = re.compile(
    rf"(visit|sample|specimen|accession|study|trial|screening|registration){_NUMBER}"
)
_BARE_STAY = re.compile(
    r"^(stay|admission|hadm|hospitali[sz]ation|visit|episode|accession|case|record|person|subj"
    r"|donor|pseudonym|rid|uhid|hn)$"
)
_NAME = re.compile(
    r"(^|\b(patient|pat|pt|subject|participant|person|client) ?)name$"
    r"|\b(sur|fore|first|last|full|family|given|maiden|nach|vor) ?name\b"
    r"|^(patient )?([fl]name|nom|nombre|pr[eé]nom|apellidos?|initials)$"
    r"|^(patient )?(e ?mail|(tele)?phone( number)?|address)$"
)
_CODE = re.compile(
    r"site|ward|hospital|cent(er|re)|clinic|unit|department|facility|provider|doctor|physician"
    r"|surgeon|region|type|concept|source|disposition|status|category|code|icd|diag|drug|item"
)
_SERIAL = r"^([A-Za-z]+[-_ ]?)[0-9]{3,}$|^[0-9a-fA-F-]{16,}$"


class Id(IntEnum):
    """What a column identifies, the surest first."""

    PERSON = 0
    NAME = 1
    STAY = 2
    UNCLEAR = 3


@dataclass(frozen=True)
class Patients:
    columns: tuple[str, ...]  # rows that agree in any of these are one group
    groups: np.ndarray  # [rows]: an index into `names`
    names: list[str]
    are_people: bool  # and not stays, of which one patient may have several

    @property
    def repeats(self) -> bool:
        return len(self.names) < len(self.groups)


def find_patients(
    table: RawTable, group: str | None = None, skip: Iterable[str] = ()
) -> Patients | None:
    """By `group`, and by every id that repeats; else by the first id that does not."""
    if group is not None:
        group = table.require(group, "the group")
        blank = table.cells(group).is_null()
        table.refuse_first(group, blank, "names no group. Fill it in, or remove the row.")
    ids = _id_columns(table, skip)
    counts = {name: table.cells(name).drop_nulls().n_unique() for name in ids}
    repeating = [name for name in ids if FEWEST_PEOPLE <= counts[name] < table.cells(name).count()]
    # Namesakes are other people, so a name counts only where nothing else tells them apart.
    names = sorted((name for name in repeating if ids[name] == Id.NAME), key=counts.__getitem__)
    if group is None and Id.PERSON not in ids.values():
        names = names[:-1]
    wanted = [name for name in repeating if name not in names and name != group]
    wanted.sort(key=lambda name: (ids[name], counts[name] if ids[name] == Id.PERSON else 0))
    unique = (n for n in ids if is_named_as_id(n) and is_free_text(counts[n], len(table)))
    if (first := group or next(iter(wanted), None) or next(unique, None)) is None:
        return None

    patients = Patients(
        (first,), *_read_groups(table, first), are_people=ids.get(first) == Id.PERSON
    )
    for name in (name for name in wanted if name != first):
        own = _read_groups(table, name)[0]
        first_rows = np.unique(own, return_index=True)[1][own]
        groups, joined = join_groups(patients.groups, patients.names, first_rows)
        # A number that restarts with each patient would join them all.
        limit = max(LARGEST_GROUP * len(table), 1.5 * np.bincount(patients.groups).max())
        if ids[name] == Id.PERSON or np.bincount(groups).max() <= limit:
            patients = replace(
                patients, columns=(*patients.columns, name), groups=groups, names=joined
            )
    return patients


def without_ids(
    table: RawTable,
    names: list[str],
    patients: Patients | None,
    allow: Collection[str],
    notes: list[str],
) -> list[str]:
    """`names` without the ids, people's names, and a data frame's index."""
    left_out = {*(patients.columns if patients else ()), *table.index_columns}
    for name, kind in _id_columns(table, skip=set(table.columns) - set(names)).items():
        cells = table.cells(name).drop_nulls()
        if kind <= Id.NAME or cells.n_unique() == len(cells):
            left_out.add(name)
    left_out -= set(allow)
    notes += [
        f"{quote(name)} identifies a row or a patient, and is left out. --allow makes it a feature."
        for name in names
        if name in left_out
    ]
    return [name for name in names if name not in left_out]


def _id_columns(table: RawTable, skip: Iterable[str]) -> dict[str, Id]:
    skipped = {table.find(name) for name in skip}
    usable = (name for name in table.columns if name not in skipped and table.is_usable(name))
    return {name: kind for name in usable if (kind := _identifies(table, name)) is not None}


def _identifies(table: RawTable, name: str) -> Id | None:
    words = heading_words(name)
    in_redcap = name == table.columns[0] and any(n.startswith("redcap_") for n in table.columns)
    kind = Id.UNCLEAR
    if in_redcap or (is_named_as_person(name) and words != "id"):
        kind = Id.PERSON
    elif _NAME.search(words):
        kind = Id.NAME
    elif words == "id" or _STAY.search(words):
        kind = Id.STAY
    elif _CODE.search(words):
        return None
    elif name in table.index_columns:
        kind = Id.STAY
    elif not (is_named_as_id(name) or _VISIT.search(words) or _is_serial(table, name, words)):
        return kind if _names_people(table, name) else None

    cells = table.cells(name).drop_nulls()
    if kind == Id.PERSON or words == "id":
        return kind if cells.n_unique() >= FEWEST_PEOPLE else None
    if kind == Id.NAME:  # a bare `name` may be that of a test or a drug
        return kind if words != "name" or cells.n_unique() >= FEWEST_IDS else None
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls()
    if cells.n_unique() < FEWEST_IDS or (numbers != numbers.round()).any():
        return None
    if is_date(cells.head(100).cast(pl.String)).all() and numbers.is_empty():
        return None
    if is_free_text(cells.n_unique(), len(cells)):
        return kind
    # So many equally common values would repeat as often. Counts of visits are mostly 1 or 2.
    effective = 1 / ((cells.unique_counts() / len(cells)) ** 2).sum()
    fewest = FEWEST_UNCLEAR_IDS if kind == Id.UNCLEAR else FEWEST_IDS / 2
    return kind if effective >= fewest else None


def _is_serial(table: RawTable, name: str, words: str) -> bool:
    """P001, P002 and so on under any heading; or under `stay`, what is no length of stay."""
    if _BARE_STAY.search(words):
        numbers = table.cells(name).cast(pl.Float64, strict=False).drop_nulls().unique().to_numpy()
        return len(numbers) == 0 or numbers.min() >= 100 or np.ptp(numbers) < len(numbers)
    cells = table.verbatim(name)
    if cells.dtype.is_numeric() or not cells.head(100).cast(pl.String).str.contains(_SERIAL).any():
        return False
    cells = table.cells(name).drop_nulls()
    return cells.str.contains(_SERIAL).all() and cells.str.extract(_SERIAL).n_unique() == 1


def _names_people(table: RawTable, name: str) -> bool:
    """Many words under any heading, each on a few rows that agree in a number such as the age."""
    if table.verbatim(name).dtype.is_numeric():
        return False
    who = table.cells(name).cast(pl.String)
    count = who.n_unique()
    if not max(FEWEST_UNCLEAR_IDS, who.count() / MOST_VISITS) <= count <= who.count() / 2:
        return False
    if not who.str.contains(r"^\p{L}").all() or is_date(who.drop_nulls().head(100)).any():
        return False
    for other in filter(table.is_usable, table.columns[:MOST_COMPARED_COLUMNS]):
        numbers = table.cells(other).cast(pl.Float64, strict=False)
        pairs = pl.DataFrame({"who": who, "number": numbers}).drop_nulls()
        people, values = pairs["who"].n_unique(), pairs["number"].n_unique()
        # A number that numbers the words is their code. Namesakes add a few pairs.
        is_measured = values > FEWEST_IDS and np.ptp(pairs["number"].to_numpy()) > values
        if is_measured and len(pairs) >= 2 * people and pairs.n_unique() <= 1.1 * people:
            return True
    return False


def is_named_as_code(heading: str) -> bool:
    """Such as `site` or `ward_id`, whose numbers name things."""
    return bool(_CODE.search(heading_words(heading)))


def heading_words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


def _read_groups(table: RawTable, column: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the groups, and their names. A row without one is its own group."""
    cells = table.cells(column)
    keys = {cell: value_key(cell) for cell in cells.drop_nulls().unique()}
    blanks = cells.is_null().cum_sum()
    numbers: dict[str, int] = {}
    groups = [
        numbers.setdefault(f"{_NO_ID}{blank}" if cell is None else keys[cell], len(numbers))
        for cell, blank in zip(cells, blanks, strict=True)
    ]
    return np.array(groups), list(numbers)


def join_groups(
    groups: np.ndarray, names: list[str], partners: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Each row's group becomes one with that of its partner row, under the least of their names."""
    if (groups == groups[partners]).all():
        return groups, names
    order = sorted(range(len(names)), key=lambda g: (names[g].startswith(_NO_ID), names[g]))
    places = np.argsort(order)[groups]
    roots = np.array(order)[least_connected(len(names), places, places[partners])[places]]
    kept, numbers = np.unique(roots, return_inverse=True)
    return numbers, [names[index] for index in kept]


def least_connected(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """[count]: the least node that each is connected to, by the edges from `one` to `other`."""
    edges = coo_array((np.ones(len(one)), (one, other)), shape=(count, count))
    components = connected_components(edges, directed=False)[1]
    return np.unique(components, return_index=True)[1][components]
