"""Reading ARFF, Weka's format, in which many published clinical tables come.

SciPy's reader stops at the stray tabs and commas that such files have, and at text attributes.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.raw_table import RawTable, check_size, headed
from afa.reading.cells.spelling import YES_NO, tidy, value_key
from afa.reading.files.delimited import open_text

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)")
_VALUE = re.compile(rf"{_QUOTED}|[^,\s](?:[^,\t]*[^,\s])?")
_UP_TO_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s,])%)*")


def read_arff(name: str, content: bytes, encoding: str | None) -> RawTable:
    notes: list[str] = []
    with open_text(name, content, encoding, notes) as file:
        lines = enumerate([_without_comment(line.removeprefix("\ufeff")) for line in file], 1)
    attributes: list[tuple[str, str]] = []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.fullmatch(line):
            attributes.append((_unquoted(attribute[1]), attribute[2]))
    if not attributes:
        raise InputError(f"{name} is not an ARFF file: it has no @attribute line.")
    records = {n: _record(f"{name}, row {n}", line, len(attributes)) for n, line in lines if line}
    check_size(name, len(records), len(attributes))
    columns = [
        pl.Series([record[at] for record in records.values()], dtype=pl.String)
        for at in range(len(attributes))
    ]
    table = headed(name, [heading for heading, _ in attributes], columns, np.array(list(records)))
    nominal = frozenset(tidy(heading) for heading, kind in attributes if _is_nominal(kind))
    return replace(table, categorical=nominal, notes=tuple(notes))


def _record(place: str, line: str, width: int) -> list[str]:
    if line.startswith("{"):
        raise InputError(f"{place}: sparse ARFF is not read. Save the table as CSV.")
    # ARFF writes a missing value as "?", so nothing between two commas is no value.
    values = _VALUE.findall(line)
    if len(values) == 1 < width:
        values = re.findall(rf"{_QUOTED}|\S+", line)
    if len(values) != width:
        raise InputError(
            f"{place}: it has {len(values)} values for {width} attributes. Write ? for a missing "
            "one, and put quotes around one that holds a comma."
        )
    return list(map(_unquoted, values))


def _is_nominal(kind: str) -> bool:
    if not kind.startswith("{"):
        return False
    values = _VALUE.findall(kind.strip("{}"))
    return not {value_key(_unquoted(value)) for value in values} <= YES_NO.keys()


def _without_comment(line: str) -> str:
    match = _UP_TO_COMMENT.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if re.fullmatch(_QUOTED, value) else value
