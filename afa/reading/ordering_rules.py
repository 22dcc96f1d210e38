"""How features may be ordered: a price list's `requires`, `always`, `only_if` and `minutes`."""

import re
from dataclasses import replace
from graphlib import CycleError

import numpy as np
import polars as pl

from afa.core.conditions import Condition
from afa.core.errors import InputError
from afa.core.prerequisites import Requirement
from afa.core.prices import PriceList, to_units
from afa.core.schema import Schema
from afa.reading.cells.dates import is_clock, read_hours
from afa.reading.cells.measurements import unit_key
from afa.reading.cells.missing import blank
from afa.reading.cells.numbers import read_numbers
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import (
    MISSING,
    YES_NO,
    Names,
    listing,
    name_key,
    quote,
    suggestion,
    value_key,
)
from afa.reading.conditions import parse_condition
from afa.reading.prices import PriceFile, has_rule

_SEPARATOR = re.compile(r"([;,|+&\n]|\sand\s|\sund\s|\set\s)", re.IGNORECASE)
_NOTHING = MISSING | {"none", "no", "nothing"}
_NEITHER = "is neither yes nor no. To order a test for some only, write yes, and fill in only_if."
_MINUTES = {"m": 1, "min": 1, "minuten": 1, "h": 60, "std": 60, "d": 24 * 60, "wk": 7 * 24 * 60}
# Three decimals are left to `read_numbers`, as they may be thousands.
_AMOUNT = r"([0-9]+(?:[.,][0-9]{1,2})?) ?([a-z]+)\.?,? ?"


def with_ordering_rules(schema: Schema, listed: PriceFile, notes: list[str]) -> Schema:
    requirements = read_requirements(listed)
    notes += [f"{quote(r.feature)} requires {quote(r.column or r.required)}" for r in requirements]
    schema = replace(
        schema,
        requirements=requirements,
        minutes=_read_minutes(listed, notes),
        always=_read_always(listed),
        conditions=_read_conditions(schema, listed),
    )
    notes += [f"{quote(name)} is always ordered" for name in schema.always]
    notes += [f"{quote(one.feature)} is allowed only if {one.text}" for one in schema.conditions]
    _check_together(schema, listed.table)
    return schema


def _check_together(schema: Schema, table: RawTable) -> None:
    try:
        prerequisites = schema.prerequisites
    except CycleError as error:
        first, *others = (quote(schema.features[index].name) for index in error.args[1][::-1])
        raise InputError(
            f"{table.name}: {first} requires {', which requires '.join(others)}, so it could "
            "never be ordered. Remove one of these from `requires` or `only_if`."
        ) from None
    for index in np.flatnonzero(schema.is_always).tolist():
        chain = prerequisites.with_required([index]) if prerequisites else []
        needed = [schema.features[other].name for other in chain]
        if optional := [name for name in needed if name not in schema.always]:
            problem = (
                f"{quote(schema.features[index].name)} is always ordered, and waits for "
                f"{listing(optional)}. Write yes for that too."
            )
            raise table.error("always", problem)
    if to_units(schema.budget) < to_units(schema.least_budget):
        raise InputError(
            f"A budget of {schema.budget:,.10g} does not cover the tests that are always ordered, "
            f"{listing(schema.always)}. Raise it to {schema.least_budget:,.10g} or more."
        )


def _read_always(listed: PriceFile) -> tuple[str, ...]:
    """A panel's may be given on any of its rows. What is free is known anyway."""
    table, marked = listed.table, has_rule(listed.table, "always")
    yes = np.isin(list(map(value_key, table.entries("always"))), [*YES_NO, "x", "always"])
    table.refuse_first("always", marked & ~yes, _NEITHER)
    sold = (feature.name for feature in listed.features if feature.price or feature.group_fee)
    return tuple(name for name in sold if marked[listed.rows[name]].any())


def _read_conditions(schema: Schema, listed: PriceFile) -> tuple[Condition, ...]:
    table, written, conditions = listed.table, has_rule(listed.table, "only_if"), []
    for feature, free in zip(listed.features, schema.price_list.free, strict=True):
        for row in (row for row in listed.ruling(feature) if written[row]):
            text = table.text("only_if")[row]
            try:
                condition = Condition(feature.name, text, parse_condition(text, schema.columns))
                if free:
                    raise InputError(f"{quote(feature.name)} is free, and so always known.")
                if condition.columns & set(feature.columns):
                    raise InputError(f"{quote(feature.name)} cannot wait for its own result.")
            except InputError as error:
                raise table.error("only_if", f"{quote(text)}: {error}", row) from None
            conditions.append(condition)
    return tuple(dict.fromkeys(conditions))


def read_requirements(listed: PriceFile) -> tuple[Requirement, ...]:
    """A cell names features, or single columns of a panel."""
    features, table = listed.features, listed.table
    if "requires" not in table.columns:
        return ()
    dearest_first = sorted(features, key=lambda feature: -feature.price - feature.group_fee)
    targets: dict[str, tuple[str, str | None]] = {
        column: (feature.name, column) for feature in dearest_first for column in feature.columns
    }
    targets |= {feature.name: (feature.name, None) for feature in features}
    names, cells = Names(targets), table.text("requires")
    found = []
    for feature, free in zip(features, PriceList(features).free, strict=True):
        for row in listed.ruling(feature):
            for written in _split(cells[row] or "", names):
                if (name := names.find(written)) is None:
                    problem = (
                        f"{quote(feature.name)} requires {quote(written)}, which is no column or "
                        f"panel in use. {suggestion(written, targets, 'columns and panels')}"
                    )
                    raise table.error("requires", problem, row)
                if free:
                    problem = (
                        f"{quote(feature.name)} is free, and so known from the start: it cannot "
                        f"wait for {quote(name)}. Give it a price, or put both in one panel."
                    )
                    raise table.error("requires", problem, row)
                found.append(Requirement(feature.name, *targets[name]))
    return tuple(dict.fromkeys(found))


def _split(cell: str, names: Names) -> list[str]:
    """At separators, but for those inside a name such as "U&E" or "Na+"."""
    pieces, found = _SEPARATOR.split(cell), []  # text and separators in turn
    while pieces:
        ends = range(len(pieces), 0, -2)
        end = next((end for end in ends if names.find("".join(pieces[:end]).strip())), 1)
        written, pieces = "".join(pieces[:end]).strip(), pieces[end + 1 :]
        if names.find(written) or name_key(written) not in _NOTHING:
            found.append(written)
    return found


def _read_minutes(listed: PriceFile, notes: list[str]) -> tuple[float, ...]:
    """For each feature; a panel takes as long as its slowest column. Empty if none is given."""
    features, table, _, rows = listed
    if "minutes" not in table.columns:
        return ()
    table = table.keep(used := np.isin(np.arange(len(table)), np.concatenate(list(rows.values()))))
    minutes = np.full(len(used), np.nan)
    minutes[used] = _durations(table)
    if np.isnan(minutes).all():
        return ()
    found = [np.fmax.reduce(minutes[rows[f.name]]) for f in features]
    untimed = [f.name for f, m in zip(features, found, strict=True) if np.isnan(m) and f.price]
    if untimed:
        raise InputError(
            f"{table.name} has no minutes for {listing(untimed)}, so waits would be understated. "
            "Give them; write 0 for a result that is there at once."
        )
    timed = zip(features, found, strict=True)
    notes += [f"Minutes for {quote(one.name)}: {wait:,.10g}" for one, wait in timed if wait > 0]
    return tuple(np.nan_to_num(found).tolist())


def _durations(table: RawTable) -> np.ndarray:
    """[rows]: from 90, 1:30, 1.5 h or 1 h 30 min."""
    cells, fix = table.cells("minutes"), " Write minutes, as in 90, 1:30 or 1.5 h."
    text = cells.cast(pl.String)
    hours = read_hours(table, "minutes", blank(text, ~is_clock(text)), fix)
    minutes = np.fmax([minutes_in(cell or "") for cell in text], 60 * hours)
    bare = blank(cells, pl.Series(~np.isnan(minutes)))
    minutes = np.fmax(minutes, read_numbers(table, "minutes", bare, fix, money=True))
    table.refuse_first("minutes", minutes < 0, "is negative.")
    return minutes


def minutes_in(cell: str) -> float:
    """From 1.5 h or 1 h 30 min; NaN for anything else."""
    text = re.sub(r"(?<=[0-9])( ?h ?[0-5][0-9])$", r"\1min", name_key(cell))  # 1h30
    amounts = re.findall(_AMOUNT, text) if re.fullmatch(f"(?:{_AMOUNT})+", text) else []
    if not amounts or any(unit_key(unit) not in _MINUTES for _, unit in amounts):
        return np.nan
    return sum(float(n.replace(",", ".")) * _MINUTES[unit_key(unit)] for n, unit in amounts)


def with_round_limit(schema: Schema, rounds: int, notes: list[str]) -> Schema:
    notes.append(f"Rounds: at most {rounds}. A shared fee is paid in each round that needs it.")
    if schema.prerequisites is not None:
        depths = zip(schema.features, schema.prerequisites.depths, strict=True)
        if late := [feature.name for feature, depth in depths if depth >= rounds]:
            raise InputError(
                f"With --rounds {rounds}, no round is left for {listing(late)} after the "
                "prerequisites. Allow more rounds, or use --ignore."
            )
    return replace(schema, rounds=rounds)
