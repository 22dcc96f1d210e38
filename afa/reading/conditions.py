"""Parsing a price list's `only_if`, such as `age >= 18 and (sex = female or pregnant = no)`."""

import math
import re
from collections.abc import Sequence
from typing import Any

from afa.core.conditions import Comparison
from afa.core.errors import InputError
from afa.core.layouts import RARE, Column
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.spelling import Names, find_categories, quote, suggestion, tidy

Alternatives = list[tuple[Comparison, ...]]

LONGEST, MOST_ALTERNATIVES = 500, 64  # characters; and once the brackets are multiplied out
_SPELLINGS = {"==": "=", "<>": "!=", "≠": "!=", "≥": ">=", "=>": ">=", "≤": "<=", "=<": "<="}
# A name or a value: in quotes, or words up to the next `and` or `or`. Its own brackets are closed.
_WORDS = r"""(?:"[^"]*"|'[^']*'|“[^”]*”|(?:(?! and | or )[^()<>=!≠≥≤]|(?<=[^(])\([^()<>=]*\))+)"""
_COMPARISON = re.compile(rf"({_WORDS}) ?(==|<>|=>|=<|[<>!]=|[<>=≠≥≤]) ?({_WORDS}) ?", re.IGNORECASE)


def parse_condition(text: str, columns: Sequence[Column]) -> tuple[tuple[Comparison, ...], ...]:
    """As usual, `and` binds more tightly than `or`."""
    if len(text) > LONGEST or text.count("(") > MOST_ALTERNATIVES:
        raise InputError(f"it is over {LONGEST} characters or {MOST_ALTERNATIVES} brackets.")
    parser = _Parser(tidy(text), {column.name: column for column in columns})
    alternatives = parser.any_of()
    if parser.rest:
        raise parser.unreadable()
    return tuple(alternatives)


class _Parser:
    def __init__(self, text: str, columns: dict[str, Column]) -> None:
        self.rest, self._columns = text, columns

    def any_of(self) -> Alternatives:
        found = self._all_of()
        while self._skip(r"or\b"):
            found += self._all_of()
        return found

    def unreadable(self) -> InputError:
        return InputError(
            f"it cannot be read from {quote(self.rest) if self.rest else 'its end'}. Compare "
            "columns with values, as in: age >= 18 and (sex = female or pregnant = no)."
        )

    def _all_of(self) -> Alternatives:
        found = self._one()
        while self._skip(r"and\b"):
            found = [(*first, *second) for second in self._one() for first in found]
            if len(found) > MOST_ALTERNATIVES:
                raise InputError(f"it has over {MOST_ALTERNATIVES} alternatives, the limit.")
        return found

    def _one(self) -> Alternatives:
        if self._skip(r"\("):
            found = self.any_of()
            if not self._skip(r"\)"):
                raise self.unreadable()
            return found
        if (match := _COMPARISON.match(self.rest)) is None:
            raise self.unreadable()
        self.rest = self.rest[match.end() :].lstrip()
        name, sign, value = (part.strip().strip("\"'“”") for part in match.groups())
        return [(self._comparison(name, _SPELLINGS.get(sign, sign), value),)]

    def _comparison(self, written: str, sign: Any, value: str) -> Comparison:
        if (name := Names(self._columns).find(written)) is None:
            hint = suggestion(written, self._columns, "columns")
            raise InputError(f"{quote(written)} is no column in use. {hint}")
        column = self._columns[name]
        if column.kind in ("categorical", "yes_no") and sign not in ("=", "!="):
            raise InputError(f"the values of {quote(name)} have no order: use = or !=.")
        # A pooled category would stand for every rare one.
        named = [category for category in column.categories if category != RARE]
        if column.kind == "categorical" and not find_categories([value], named):
            hint = suggestion(value, named, "categories")
            raise InputError(f"{quote(value)} is no category of {quote(name)}. {hint}")
        if math.isnan(stored := encode_value(column, value)):
            raise InputError(f"{quote(value)} is no value of {quote(name)}.")
        return Comparison(name, sign, stored)

    def _skip(self, pattern: str) -> bool:
        if match := re.match(pattern, self.rest, re.IGNORECASE):
            self.rest = self.rest[match.end() :].lstrip()
        return match is not None
