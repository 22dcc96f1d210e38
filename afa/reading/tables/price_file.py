"""Reading a price list: `column, price`, panels and fees. Its other columns have modules too."""

import difflib
from typing import NamedTuple

import numpy as np

from afa.core.errors import InputError
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, Feature, PriceList
from afa.reading.tables.money import read_amounts
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.sources import TableSource, read_table
from afa.reading.tables.spelling import (
    MISSING,
    heading_key,
    listing,
    name_key,
    quote,
    tidy_value,
    value_key,
)

HEADINGS = ("column", "price", "panel", "group", "group_fee")
CLINICAL_HEADINGS = ("requires", "minutes", "unit", "low", "high")
OTHER_SPELLINGS = {"units": "unit", "prerequisite": "requires", "prerequisites": "requires"}


class PriceFile(NamedTuple):
    features: tuple[Feature, ...]
    table: RawTable  # the rows that are needed, under the standard headings
    row_of: dict[str, int]  # by each column in use


def read_prices(
    source: TableSource, data: RawTable, used: list[str], notes: list[str]
) -> tuple[Feature, ...]:
    """The features that the `used` columns of `data` make, in the order of those columns."""
    return read_price_file(source, data, used, notes, optional=()).features


def read_price_file(
    source: TableSource,
    data: RawTable,
    used: list[str],
    notes: list[str],
    optional: tuple[str, ...] = CLINICAL_HEADINGS,
    encoding: str | None = None,
) -> PriceFile:
    """The caller reads the `optional` columns; any others get a warning."""
    table = read_table(source, "the price list", HEADINGS[:2], encoding)
    table = _needed_rows(_with_standard_headings(table, optional, notes), data, used, notes)
    row_of = _rows_by_column(table, data)
    panels, groups = _names(table, "panel"), _names(table, "group")
    prices = _shared_amounts(table, "price", panels, "panel")
    in_use = np.isin(np.arange(len(table)), [row_of[name] for name in used])
    table.refuse_first(
        "price", np.isnan(prices) & in_use, "is no price. Write 0 for a free column."
    )
    fees = _fees(table, groups)

    members: dict[str, list[str]] = {}
    for name in used:
        members.setdefault(panels[row_of[name]] or name, []).append(name)
    features = []
    for name, columns in members.items():
        rows = [row_of[column] for column in columns]
        _check_panel(table, name, rows, panels, groups)
        group_row = next((row for row in rows if groups[row]), rows[0])
        price, fee = float(prices[rows[0]]), float(fees[group_row])
        features.append(Feature(name, tuple(columns), price, groups[group_row], fee))

    total = PriceList(tuple(features)).total() / UNITS_PER_MONEY
    if total == 0:
        raise InputError(f"{table.name}: every column is free, so there is nothing to choose.")
    if total > MAX_MONEY:
        raise InputError(f"{table.name}: the prices add up to over {MAX_MONEY:,.0f}, the limit.")
    notes.append(f"Prices: {len(features)} features, {total:,.10g} for all of them.")
    notes += _summary(features)
    return PriceFile(tuple(features), table, {name: row_of[name] for name in used})


def _summary(features: list[Feature]) -> list[str]:
    """Every amount as read, and who shares what, so that a misspelt panel or group shows."""
    notes = [
        f"Price of {quote(feature.name)}: {feature.price:,.10g}"
        for feature in features
        if feature.columns == (feature.name,)
    ]
    notes += [
        f"Panel {quote(feature.name)}: {listing(feature.columns)}, {feature.price:,.10g} together"
        for feature in features
        if feature.columns != (feature.name,)
    ]
    for group, fee in {f.group: f.group_fee for f in features if f.group}.items():
        sharing = listing(feature.name for feature in features if feature.group == group)
        notes.append(f"Group {quote(group)}: {sharing}, with a fee of {fee:,.10g} paid once")
    return notes


def _with_standard_headings(
    table: RawTable, optional: tuple[str, ...], notes: list[str]
) -> RawTable:
    notes += table.notes
    written: dict[str, str] = {}
    for name in table.columns:
        heading = OTHER_SPELLINGS.get(heading_key(name), heading_key(name))
        if heading in (*HEADINGS, *optional) and heading not in written:
            written[heading] = name
        elif close := difflib.get_close_matches(heading, HEADINGS, n=1, cutoff=0.8):
            raise table.error(name, f"a price list has no such column. Did you mean {close[0]!r}?")
        else:
            close = difflib.get_close_matches(heading, optional, n=1, cutoff=0.7)
            hint = "".join(f" Did you mean {other!r}?" for other in close if other != heading)
            notes.append(f"Warning: the column {quote(name)} of {table.name} is not used.{hint}")
    for heading in HEADINGS[:2]:
        if heading not in written:
            raise InputError(
                f"{table.name} has no column {heading!r}, only {listing(table.columns)}. A price "
                "list has the header column,price and optionally panel,group,group_fee."
            )
    return table.renamed(written)


def _needed_rows(table: RawTable, data: RawTable, used: list[str], notes: list[str]) -> RawTable:
    """A hospital's list has many more tests than one table, some without a usable price."""
    written = table.text("column")
    if written[-1] is None and _ends_with_total(table):
        return _needed_rows(table.keep(np.arange(len(table)) < len(table) - 1), data, used, notes)
    table.refuse_first(
        "column", written.is_null(), "names no column. Fill it in, or remove the row."
    )
    found = [data.find(name) for name in written]
    others = {written[row]: row for row, name in enumerate(found) if name is None}
    priced = _rows_by_column(table, data)
    if unpriced := [name for name in used if name not in priced]:
        _refuse_unpriced(table, data, unpriced, others)
    if others:
        notes.append(
            f"{table.name}: rows for what {data.name} has no column for are passed over "
            f"({found.count(None):,}): {listing(others)}."
        )
    needed = np.array([name is not None for name in found])
    for heading in ("panel", "group"):  # their amount may be given on any of their rows
        owners = _names(table, heading)
        shared = {owner for owner, name in zip(owners, found, strict=True) if owner and name}
        needed |= [owner in shared for owner in owners]
    return table.keep(needed)


def _ends_with_total(table: RawTable) -> bool:
    amounts = np.nan_to_num(read_amounts(table, "price"))
    return len(amounts) > 2 and bool(np.isclose(amounts[-1], amounts[:-1].sum()))


def _refuse_unpriced(
    table: RawTable, data: RawTable, unpriced: list[str], others: dict[str, int]
) -> None:
    keys = {name_key(name): name for name in unpriced}
    for written, row in others.items():
        if close := difflib.get_close_matches(name_key(written), keys, n=1, cutoff=0.7):
            problem = (
                f"{data.name} has no column {quote(written)}. Did you mean "
                f"{quote(keys[close[0]])}? The list has no price for {listing(unpriced)}."
            )
            raise table.error("column", problem, row)
    raise InputError(
        f"{table.name} has no price for {listing(unpriced)}. Add a row for each (price 0 if it "
        "is known from the start), or leave it out with --ignore."
    )


def _rows_by_column(table: RawTable, data: RawTable) -> dict[str, int]:
    row_of: dict[str, int] = {}
    for row, written in enumerate(table.text("column")):
        if (name := data.find(written)) is None:
            continue
        if (first := row_of.setdefault(name, row)) != row:
            problem = f"{quote(name)} is already priced in row {table.rows[first]}. Remove one."
            raise table.error("column", problem, row)
    return row_of


def _names(table: RawTable, heading: str) -> list[str | None]:
    """Each row's panel or group, spelt as where it first appears."""
    if heading not in table.columns:
        return [None] * len(table)
    spellings: dict[str, str | None] = dict.fromkeys(map(value_key, [*MISSING, "none"]))
    written = table.text(heading).fill_null("")
    return [spellings.setdefault(value_key(name), tidy_value(name)) for name in written]


def _shared_amounts(
    table: RawTable, heading: str, owners: list[str | None], what: str
) -> np.ndarray:
    """[rows]. The rows of a panel or group share one amount, given once or repeated."""
    amounts = read_amounts(table, heading)
    given_in: dict[str | None, int] = {}
    for row, owner in enumerate(owners):
        if owner is None or np.isnan(amounts[row]):
            continue
        first = given_in.setdefault(owner, row)
        if amounts[row] != amounts[first]:
            raise table.error(
                heading,
                f"the {what} {quote(owner)} has {amounts[row]:g} here and {amounts[first]:g} in "
                f"row {table.rows[first]}. It is paid once: repeat the whole amount on each row.",
                row,
            )
    return amounts[[given_in.get(owner, row) for row, owner in enumerate(owners)]]


def _fees(table: RawTable, groups: list[str | None]) -> np.ndarray:
    grouped = np.array([group is not None for group in groups])
    fees = np.full(len(table), np.nan)
    if "group_fee" in table.columns:
        fees = _shared_amounts(table, "group_fee", groups, "group")
        table.refuse_first("group_fee", (fees > 0) & ~grouped, "has no group. Name who shares it.")
    if grouped.any():
        table.refuse_first("group", np.isnan(fees) & grouped, "has no group_fee. Give one, or 0.")
    return np.nan_to_num(fees)


def _check_panel(
    table: RawTable, name: str, rows: list[int], panels: list[str | None], groups: list[str | None]
) -> None:
    if len({panels[row] for row in rows}) > 1:
        row = next(row for row in rows if panels[row])
        problem = f"{quote(name)} is also a column outside this panel. Rename the panel."
        raise table.error("panel", problem, row)
    if len(named := sorted({group for row in rows if (group := groups[row])})) > 1:
        problem = f"the panel {quote(name)} is in the groups {listing(named)}. Choose one."
        raise table.error("group", problem, rows[-1])
