"""Reading a price list: `column, price`, panels and fees."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from afa.core.errors import InputError
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, Feature, PriceList
from afa.core.records import LAST
from afa.reading.cells.numbers import read_amounts
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import (
    YES_NO,
    close_match,
    heading_key,
    listing,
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
    table = _needed_rows(read_price_table(source, encoding, notes), data, used, notes)
    panels, groups = _names(table, "panel"), _names(table, "group")
    ways = _rows_by_column(table, data)
    prices = _shared_amounts(table, "price", panels, "panel")
    in_use = np.isin(np.arange(len(table)), [row for name in used for row in ways[name]])
    table.refuse_first(
        "price", np.isnan(prices) & in_use, "is no price. Write 0 for a free column."
    )
    fees = _fees(table, groups)

    members: dict[str, dict[int, str]] = {}  # by feature: its rows, and the column of each
    for column in used:
        for row in ways[column]:
            members.setdefault(panels[row] or column, {})[row] = column
            if len(ways[column]) > 1 and prices[row] + fees[row] == 0:
                problem = f"{quote(column)} is free here, so never bought. Remove its other rows."
                raise table.error("price", problem, row)
    features, rows_of = [], {name: list(own) for name, own in members.items()}
    for name, rows in rows_of.items():
        _check_panel(table, name, rows, panels, groups)
        row = next((row for row in rows if groups[row]), rows[0])
        columns, group = tuple(members[name].values()), groups[row] or None
        features.append(Feature(name, columns, float(prices[row]), group, float(fees[row])))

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


def read_price_table(source: TableSource, encoding: str | None, notes: list[str]) -> RawTable:
    """Under the standard headings. An unknown one is refused: its fee or rule would be lost."""
    table = read_table(source, "the price list", HEADINGS[:2], encoding, ragged=True)
    notes += table.notes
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
        if heading in known and heading not in written:
            written[heading] = name
        elif heading in written and heading != "code":  # as "Code (LOINC)" and "Code (CPT)"
            raise table.error(name, f"{quote(written[heading])} is the {heading} too. Remove one.")
        elif _DESCRIPTIVE.search(heading) or table.text(name).is_null().all():
            notes.append(f"{table.name}: the column {quote(name)} is not used.")
        else:
            raise table.error(
                name,
                f"a price list has no such column. {suggestion(heading, known, 'columns')} If it "
                f"only informs, head it {quote(f'note {name}')}.",
            )
    return replace(table.renamed(written), notes=())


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
    _refuse_lost_rules(table, found, used)
    needed = np.array([name is not None for name in found])
    # The amount of a panel or a group may be given on any of its rows.
    return table.keep(needed | _beside(table, "panel", needed) | _beside(table, "group", needed))


def _beside(table: RawTable, heading: str, marked: np.ndarray) -> np.ndarray:
    """[rows] bool: those in the panel or group of one that is `marked`."""
    owners = np.array(_names(table, heading))
    return np.isin(owners, owners[marked]) & (owners != "")


def _refuse_lost_rules(table: RawTable, found: list[str | None], used: list[str]) -> None:
    """`found` is each row's column of the data, if it has one."""
    in_use = np.array([name in used for name in found])
    # A test's last earlier result only repeats its limits, and there may be none.
    in_table = [name is not None and not name.endswith(LAST) for name in found]
    matters = {"always": np.ones_like(in_use), "only_if": _beside(table, "panel", in_use)}
    for heading in (heading for heading in RULE_HEADINGS if heading in table.columns):
        lost = has_rule(table, heading) & ~in_use & matters.get(heading, in_table)
        table.refuse_first(heading, lost, _LOST_RULE)
        broken = table.text(heading).str.starts_with("#").fill_null(False).to_numpy() & in_use
        table.refuse_first(heading, broken, "is a formula's error. Write the rule, or nothing.")


def has_rule(table: RawTable, heading: str) -> np.ndarray:
    """[rows] bool: all but empty cells and a "no"."""
    return np.array([bool(c) and YES_NO.get(value_key(c)) != 0 for c in table.entries(heading)])


def _ends_with_total(table: RawTable) -> bool:
    amounts = np.nan_to_num(read_amounts(table, "price"))
    return len(amounts) > 2 and bool(np.isclose(amounts[-1], amounts[:-1].sum()))


def _refuse_unpriced(
    table: RawTable, data: RawTable, unpriced: list[str], others: dict[str, int]
) -> None:
    for written, row in others.items():
        if close := close_match(written, unpriced):
            problem = (
                f"{data.name} has no column {quote(written)}. Did you mean "
                f"{quote(close)}? The list has no price for {listing(unpriced)}."
            )
            raise table.error("column", problem, row)
    raise InputError(
        f"{table.name} has no price for {listing(unpriced)}. Add a row for each (price 0 if it "
        "is known from the start), or leave it out with --ignore."
    )


def _rows_by_column(table: RawTable, data: RawTable) -> dict[str, list[int]]:
    """A column has a row for each way to get it: alone, and in each of its panels."""
    ways: dict[str, dict[str, int]] = {}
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
    said = np.array([table.entries(heading) for heading in OF_THE_VALUES]) != ""
    # Among equals, a marker counts: NA may be sodium's code.
    coded = table.text("code").is_not_null() if "code" in table.columns else False
    return np.argsort(2 * said.sum(axis=0) + np.array(coded), kind="stable").tolist()


def _describing(table: RawTable, ways: dict[str, list[int]], used: list[str]) -> dict[str, int]:
    fullness = np.argsort(by_fullness(table))
    row_of = {name: max(ways[name], key=fullness.__getitem__) for name in used}
    for heading in OF_THE_VALUES:
        cells = list(map(value_key, table.entries(heading)))
        for name, row in ((one, at) for one in used for at in ways[one]):
            if cells[row] not in ("", cells[row_of[name]]):
                problem = (
                    f"row {table.rows[row_of[name]]} describes {quote(name)} differently. Give "
                    "its unit, limits and code on one of its rows, or alike on all."
                )
                raise table.error(heading, problem, row)
    return row_of


def _names(table: RawTable, heading: str) -> list[str]:
    """Each row's panel or group, spelt as where it first appears; "" if it has none."""
    spellings: dict[str, str] = {}
    return [spellings.setdefault(value_key(c), tidy_value(c)) for c in table.entries(heading)]


def _shared_amounts(table: RawTable, heading: str, owners: list[str], what: str) -> np.ndarray:
    """[rows]. The rows of a panel or group share one amount, given once or repeated."""
    amounts = read_amounts(table, heading)
    given_in: dict[str, int] = {}
    for row, owner in enumerate(owners):
        if not owner or np.isnan(amounts[row]):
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


def _fees(table: RawTable, groups: list[str]) -> np.ndarray:
    grouped = np.array(groups) != ""
    fees = np.full(len(table), np.nan)
    if "group_fee" in table.columns:
        fees = _shared_amounts(table, "group_fee", groups, "group")
        table.refuse_first("group_fee", (fees > 0) & ~grouped, "has no group. Name who shares it.")
    table.refuse_first("group", np.isnan(fees) & grouped, "has no group_fee. Give one, or 0.")
    return np.nan_to_num(fees)


def _check_panel(
    table: RawTable, name: str, rows: list[int], panels: list[str], groups: list[str]
) -> None:
    if len({panels[row] for row in rows}) > 1:
        row = next(row for row in rows if panels[row])
        problem = f"{quote(name)} is also a column outside this panel. Rename the panel."
        raise table.error("panel", problem, row)
    if len(named := sorted({groups[row] for row in rows} - {""})) > 1:
        problem = f"the panel {quote(name)} is in the groups {listing(named)}. Choose one."
        raise table.error("group", problem, rows[-1])
