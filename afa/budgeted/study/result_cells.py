"""What a laboratory wrote for one column: results, in a spelling fit to keep, or a reason."""

import re
from dataclasses import replace
from enum import Enum

import numpy as np
import polars as pl

from afa.budgeted.study.table import NOT_YET, StudyTable
from afa.core.columns import Column
from afa.reading.tables.dates import date_notation, is_date, read_dates
from afa.reading.tables.encoding import decode_value
from afa.reading.tables.kinds import guess_form
from afa.reading.tables.measurements import bare_numbers
from afa.reading.tables.missing import DASHES, NO_RESULT, blank, dash_is_result
from afa.reading.tables.numbers import is_number, read_numbers, with_ascii_digits
from afa.reading.tables.raw_table import RawTable
from afa.reading.tables.spelling import MISSING, MISSING_UNLESS_CATEGORY, YES_NO, quote, value_key


class Reply(Enum):
    PENDING = "pending"
    UNAVAILABLE = "unavailable"
    CANCELLED = "cancelled"


_NOT_TO_BE_HAD = MISSING_UNLESS_CATEGORY | {
    *("unavailable", "failed", "refused", "declined", "lost", "no sample", "no result"),
    *("haemolysed", "hemolyzed", "clotted", "insufficient", "insufficient sample"),
}
_WORDS = {
    **dict.fromkeys(NOT_YET, Reply.PENDING),
    **dict.fromkeys(_NOT_TO_BE_HAD, Reply.UNAVAILABLE),
    **dict.fromkeys(("cancelled", "canceled"), Reply.CANCELLED),
}
_NEGATIVE_OR_NOT_DONE = re.compile(r"[-–—−]|n[./]? ?[dr]\.?")
_FIX = " Write the value alone, or 'unavailable'. If it is a category, enter it in the table."


def read_replies(
    sheet: RawTable, heading: str, rows: list[int], table: StudyTable, slot: int
) -> list[Reply | str]:
    """For the sheet's `rows`, which ascend and all have text for the study's column `slot`."""
    # The prices were written by us, and say nothing of the laboratory's decimal mark.
    sheet = replace(sheet.renamed({heading: heading}), conventions={})
    own = sheet.keep(np.isin(np.arange(len(sheet)), rows))
    column = None if np.isnan(table.values[:, slot]).all() else table.schema.columns[slot]
    categories = {value_key(name) for name in column.categories} if column else set()
    texts = with_ascii_digits(own.text(heading).str.strip_prefix("'"))
    signs = dash_is_result(pl.concat([texts, pl.Series(list(categories), dtype=pl.String)]))
    replies: list[Reply | str] = []
    for row, text in enumerate(texts):
        if (key := value_key(text)) in categories or (signs and text in DASHES):
            replies.append(text)
        elif _NEGATIVE_OR_NOT_DONE.fullmatch(key):
            problem = "may mean negative or not done. Write the result, or 'unavailable'."
            raise own.error(heading, f"{quote(text)} {problem}", row)
        elif text.casefold() in MISSING or (not categories and re.match(NO_RESULT, text)):
            replies.append(_WORDS.get(key, Reply.UNAVAILABLE))
        else:
            replies.append(_WORDS.get(key, text))
    given = np.array([isinstance(reply, str) for reply in replies])
    if given.any():
        results = iter(_to_keep(own.keep(given), heading, texts.filter(given), column))
        replies = [next(results) if isinstance(reply, str) else reply for reply in replies]
    return replies


def _to_keep(sheet: RawTable, heading: str, texts: pl.Series, column: Column | None) -> list[str]:
    """Numbers and dates are spelt so that they mean the same outside this sheet.

    `column` is None while the study has no value of it.
    """
    if column.kind == "date" if column else is_date(texts).any():
        days = read_dates(sheet, heading, texts, date_notation(sheet, heading, texts))
        return [decode_value(Column(heading, "date"), day) for day in days]
    if (column.form if column else guess_form(texts)) != "plain":
        return texts.to_list()
    bare = texts if column and column.notation is None else bare_numbers(texts)  # format 1: no <5
    numbers = is_number(bare).fill_null(False)
    yes_no = not column and all(value_key(text) in YES_NO for text in texts)
    # A typo or a unit would turn a column of numbers into one of categories.
    if (column.kind == "numeric" if column else numbers.any()) and not yes_no:
        sheet.refuse_first(heading, ~numbers, f"is not a number.{_FIX}")
    values = read_numbers(sheet, heading, blank(bare, ~numbers))
    as_written = bare.cast(pl.Float64, strict=False)
    return [
        text
        if np.isnan(value) or value == plain
        else text.removesuffix(number) + np.format_float_positional(value, trim="-")
        for text, number, value, plain in zip(texts, bare, values, as_written, strict=True)
    ]
