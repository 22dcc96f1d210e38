"""`--missing`: the user's codes for a missing value."""

import re
from collections.abc import Iterable
from numbers import Real

from afa.core.errors import InputError
from afa.reading.tables.missing import tidy_code
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import quote

MissingCode = int | float | str


def declare_missing(
    table: RawTable, given: Iterable[MissingCode], label: str, names: list[str], notes: list[str]
) -> RawTable:
    """A code holds for the label and all of `names`; written COLUMN=CODE, for that column."""
    declared = table
    for entry in [given] if isinstance(given, str | Real) else given:
        named, code = _parse(table, entry)
        found = {}
        for name in [named] if named else [label, *names]:
            coded = declared.with_missing(name, (*declared.missing.get(name, ()), code))
            # `--missing 0` is meant for the measurements, not for one class of a 0/1 label.
            if name == label and not named and coded.cells(name).drop_nulls().n_unique() < 2:
                continue
            found[name] = declared.cells(name).count() - coded.cells(name).count()
            declared = coded
        places = [f"{count:,} in {quote(name)}" for name, count in found.items() if count]
        if places:
            notes.append(f"The code {quote(code)} is read as missing: {', '.join(places)}.")
        else:
            notes.append(f"Warning: --missing {quote(entry)} matches no cell that has a value.")
    return declared


def _parse(table: RawTable, entry: object) -> tuple[str | None, str]:
    if not isinstance(entry, str | Real) or not tidy_code(entry):
        raise InputError(f"--missing takes codes such as -99 or UNK, not {entry!r}.")
    name, _, code = str(entry).rpartition("=")
    if re.search(r"\w", name) and code.strip():  # "<=5" is a code
        return table.require(name, "named in --missing"), tidy_code(code)
    return None, tidy_code(entry)
