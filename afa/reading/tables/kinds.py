"""Telling what kind of column some cells make."""

import polars as pl

from afa.core.columns import ColumnKind
from afa.reading.tables.dates import is_date
from afa.reading.tables.numbers import is_number
from afa.reading.tables.raw_table import RawTable, without
from afa.reading.tables.spelling import MISSING_UNLESS_CATEGORY, YES_NO, value_key

FEW_VALUES = 10
_NUMBER_WITH_UNIT = r"^[+-]?[0-9][0-9.,]*\s*(?:%|°?\p{L}[\p{L}/²³]*)$"


def guess_kind(table: RawTable, name: str) -> ColumnKind:
    """A column of numbers with a typo is still numeric, so that reading it names the typo."""
    if name in table.categorical:
        return "categorical"
    cells = without(table.cells(name), MISSING_UNLESS_CATEGORY).drop_nulls()
    numbers = is_number(cells)
    if numbers.all():
        return "numeric"
    distinct = cells.unique()
    if len(distinct) <= 10 * len(YES_NO):
        keys = {value_key(value) for value in distinct}
        if keys <= YES_NO.keys() and keys != {"f"}:  # "F" alone is more likely a sex
            return "yes_no"
    if _mostly(cells, numbers):
        return "numeric"
    if is_date(cells).sum() > len(cells) / 2:
        return "date"
    if len(distinct) > 2 * FEW_VALUES and cells.str.contains(_NUMBER_WITH_UNIT).all():
        units = cells.str.replace(r"^[+\-0-9.,\s]+", "")
        if units.n_unique() == 1:
            return "numeric"
    return "categorical"


def _mostly(cells: pl.Series, numbers: pl.Series) -> bool:
    words = cells.filter(~numbers)
    distinct_numbers = cells.filter(numbers).n_unique()
    if distinct_numbers > FEW_VALUES:
        return distinct_numbers > words.n_unique()
    # A few codes beside a common word, as in 1, 2, 3, "more", are categories.
    return len(words) < max(2, len(cells) / 20) and len(words) < len(cells) / 2
