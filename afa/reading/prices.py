"""Reading a price list: `column, price`, panels and fees; and the budget that goes with it."""

import difflib
import re
from typing import NamedTuple

import numpy as np

from afa.core.errors import InputError
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, Feature, PriceList, to_units
from afa.core.records import LAST
from afa.core.schema import DEFAULT_BUDGET
from afa.reading.cells.numbers import read_amounts
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import (
    MISSING,
    YES_NO,
    heading_key,
    listing,
    name_key,
    quote,
    suggestion,
    tidy_value,
    value_key,
)
from afa.reading.files.sources import TableSource, read_table

HEADINGS = ("column", "price", "panel", "group", "group_fee")
RULE_HEADINGS = ("always", "only_if", "critical_low", "critical_high")
CLINICAL_HEADINGS = ("requires", "minutes", "unit", "low", "high", "empty", "code", *RULE_HEADINGS)
# What the list says of a column's values, however they are bought.
OF_THE_VALUES = ("unit", "low", "high", "critical_low", "critical_high", "code")
OTHER_SPELLINGS = {"units": "unit", "prerequisite": "requires", "prerequisites": "requires"}
OTHER_SPELLINGS |= {"codes": "code"}
_DESCRIPTIVE = re.compile(
    r"(^|_)(note|remark|comment|description|source|reference|currency|department|code|cpt|loinc)s?"
    r"(_|$)|^(test_|full_)?name$"
)
_LOST_RULE = (
    "is a rule for a column that is not in use, so no policy could keep it. Use the column (name "
    "it with --allow if afa leaves it out), or empty the cell."
)


class PriceFile(NamedTuple):
    features: tuple[Feature, ...]
    table: RawTable  # the rows that are needed, under the standard headings
    row_of: dict[str, int]  # by each column in use: the row that describes its values
    rows: dict[str, list[int]]  # by feature

    def ruling(self, feature: Feature) -> list[int]:
        """Its rows, and those of the features that it holds whole, or it would get round a rule."""
        panel = set(feature.columns)
        held = (f for f in self.features if panel.issuperset(f.columns)) if len(panel) > 1 else ()
        return sorted({*self.rows[feature.name]}.union(*(self.rows[f.name] for f in held)))


def read_price_file(
    source: TableSource,
    data: RawTable,
    used: list[str],
    notes: list[str],
    encoding: str | None = None,
) -> PriceFile:
    """The features that the `used` columns of `data` make, in the order of those columns.

    The caller reads the `CLINICAL_HEADINGS`.
    """
    table = read_table(source, "the price list", HEADINGS[:2], encoding, ragged=True)
    notes += table.notes
    table = _needed_rows(with_standard_headings(table, notes), data, used, notes)
    ways = _rows_by_column(table, data)
    panels, groups = _names(table, "panel"), _names(table, "group")
    prices = _shared_amounts(table, "price", panels, "panel")
    in_use = np.isin(np.arange(len(table)), [row for name in used for row in ways[name]])
    table.refuse_first(
        "price", np.isnan(prices) & in_use, "is no price. Write 0 for a free column."
    )
    fees = _fees(table, groups)

    members: dict[str, list[tuple[str, int]]] = {}
    for name, row in ((one, at) for one in used for at in ways[one]):
        members.setdefault(panels[row] or name, []).append((name, row))
        if len(ways[name]) > 1 and prices[row] + fees[row] == 0:
            problem = f"{quote(name)} is free here, and so never bought. Remove its other rows."
            raise table.error("price", problem, row)
    features, rows_of = [], {}
    for name, own in members.items():
        columns, rows = [column for column, _ in own], [row for _, row in own]
        rows_of[name] = rows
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
    return PriceFile(tuple(features), table, _describing(table, ways, used), rows_of)


def _summary(features: list[Feature]) -> list[str]:
    """Every amount as read, and who shares what, so that a misspelt panel or group shows."""
    notes = [
        f"Price of {quote(one.name)}: {one.price:,.10g}"
        if one.columns == (one.name,)
        else f"Panel {quote(one.name)}: {listing(one.columns)}, {one.price:,.10g} together"
        for one in features
    ]
    for group, fee in {f.group: f.group_fee for f in features if f.group}.items():
        sharing = listing(feature.name for feature in features if feature.group == group)
        notes.append(f"Group {quote(group)}: {sharing}, with a fee of {fee:,.10g} paid once")
    return notes


def with_standard_headings(table: RawTable, notes: list[str]) -> RawTable:
    """An unknown column is refused: it may hold a fee or a rule, which would not be applied."""
    known = (*HEADINGS, *CLINICAL_HEADINGS)
    headings = {n: OTHER_SPELLINGS.get(heading_key(n), heading_key(n)) for n in table.columns}
    for heading in HEADINGS[:2]:
        if heading not in headings.values():
            raise InputError(
                f"{table.name} has no column {heading!r}, only {listing(table.columns)}. A price "
                "list has the header column,price and optionally panel,group,group_fee."
            )
    written: dict[str, str] = {}
    for name, heading in headings.items():
        if heading == "code" and heading in written:  # as "Code (LOINC)" and "Code (CPT)"
            notes.append(f"{table.name}: the column {quote(name)} is not used.")
        elif heading in written:
            raise table.error(name, f"{quote(written[heading])} is the {heading} too. Remove one.")
        elif heading in known:
            written[heading] = name
        elif _DESCRIPTIVE.search(heading) or table.text(name).is_null().all():
            notes.append(f"{table.name}: the column {quote(name)} is not used.")
        else:
            raise table.error(
                name,
                f"a price list has no such column. {suggestion(heading, known, 'columns')} If it "
                f"only informs, head it {quote(f'note {name}')}.",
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
    in_use = np.array([name in used for name in found])
    panels = _names(table, "panel")
    sold = {panel for panel, use in zip(panels, in_use, strict=True) if panel and use}
    # A test's last earlier result only repeats its limits, and there may be none.
    in_table = [name is not None and not name.endswith(LAST) for name in found]
    matters = {"always": [True] * len(table), "only_if": [panel in sold for panel in panels]}
    for heading in (heading for heading in RULE_HEADINGS if heading in table.columns):
        lost = has_rule(table, heading) & ~in_use & matters.get(heading, in_table)
        table.refuse_first(heading, lost, _LOST_RULE)
        broken = table.text(heading).str.starts_with("#").fill_null(False).to_numpy() & in_use
        table.refuse_first(heading, broken, "is a formula's error. Write the rule, or nothing.")
    return table.keep(needed)


def has_rule(table: RawTable, heading: str) -> np.ndarray:
    """[rows] bool: all but empty cells and a "no"."""
    if heading not in table.columns:
        return np.zeros(len(table), dtype=bool)
    cells = [value_key(cell or "") for cell in table.text(heading)]
    return np.array([cell not in MISSING | {"none"} and YES_NO.get(cell) != 0 for cell in cells])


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


def _rows_by_column(table: RawTable, data: RawTable) -> dict[str, list[int]]:
    """A column has a row for each way to get it: alone, and in each of its panels."""
    ways: dict[str, dict[str | None, int]] = {}
    panels = _names(table, "panel")
    for row, written in enumerate(table.text("column")):
        if (name := data.find(written)) is None:
            continue
        if (first := ways.setdefault(name, {}).setdefault(panels[row], row)) != row:
            problem = f"{quote(name)} is already priced in row {table.rows[first]}. Remove one."
            raise table.error("column", problem, row)
    return {name: list(rows.values()) for name, rows in ways.items()}


def by_fullness(table: RawTable) -> list[int]:
    """Its rows, those that say the most about their columns' values last."""
    filled = (table.text(h).is_not_null().to_numpy() for h in OF_THE_VALUES if h in table.columns)
    return np.argsort(sum(filled, np.zeros(len(table))), kind="stable").tolist()


def _describing(table: RawTable, ways: dict[str, list[int]], used: list[str]) -> dict[str, int]:
    fullness = np.argsort(by_fullness(table))
    row_of = {name: max(ways[name], key=fullness.__getitem__) for name in used}
    for heading in (heading for heading in OF_THE_VALUES if heading in table.columns):
        cells = table.text(heading).to_list()
        for name, row in ((one, at) for one in used for at in ways[one]):
            if cells[row] and value_key(cells[row]) != value_key(cells[row_of[name]] or ""):
                problem = (
                    f"row {table.rows[row_of[name]]} describes {quote(name)} differently. Give "
                    "its unit, limits and code on one of its rows, or alike on all."
                )
                raise table.error(heading, problem, row)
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


def settle_budget(budget: float | None, features: tuple[Feature, ...], priced: bool) -> float:
    price_list = PriceList(features)
    if budget is None:
        if priced:
            return price_list.total() / UNITS_PER_MONEY
        return float(min(DEFAULT_BUDGET, len(features)))
    cheapest = (price_list.prices + price_list.fees)[~price_list.free].min()
    if to_units(budget) < cheapest:
        raise InputError(
            f"A budget of {budget:,.10g} buys nothing: the cheapest feature costs "
            f"{cheapest / UNITS_PER_MONEY:,.10g}. Raise it."
        )
    return budget
