"""A price list's `requires`: the results that must be in before a feature is ordered."""

import re
from graphlib import CycleError, TopologicalSorter

from afa.core.prerequisites import Requirement
from afa.core.prices import Feature, PriceList
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import MISSING, Names, name_key, quote, suggestion

_SEPARATOR = re.compile(r"([;,|+&\n]|\sand\s|\sund\s|\set\s)", re.IGNORECASE)
_NOTHING = MISSING | {"none", "no", "nothing"}


def read_requirements(
    table: RawTable, features: tuple[Feature, ...], row_of: dict[str, int]
) -> tuple[Requirement, ...]:
    """A cell names features, or single columns of a panel. `row_of` has each column's row."""
    if "requires" not in table.columns:
        return ()
    targets: dict[str, tuple[str, str | None]] = {
        column: (feature.name, column) for feature in features for column in feature.columns
    }
    targets |= {feature.name: (feature.name, None) for feature in features}
    names, cells = Names(targets), table.text("requires")
    rows: dict[Requirement, int] = {}
    for feature, free in zip(features, PriceList(features).free, strict=True):
        for row in (row_of[column] for column in feature.columns):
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
                rows.setdefault(Requirement(feature.name, *targets[name]), row)
    _refuse_cycle(table, rows)
    return tuple(rows)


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


def _refuse_cycle(table: RawTable, rows: dict[Requirement, int]) -> None:
    graph: TopologicalSorter[str] = TopologicalSorter()
    for one in rows:
        graph.add(one.feature, one.required)
    try:
        graph.prepare()
    except CycleError as error:
        first, *others = error.args[1][::-1]
        row = next(
            r for one, r in rows.items() if (one.feature, one.required) == (first, others[0])
        )
        problem = (
            f"{quote(first)} requires {', which requires '.join(map(quote, others))}, so it could "
            "never be ordered. Remove one of these requirements."
        )
        raise table.error("requires", problem, row) from None
