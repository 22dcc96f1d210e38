"""A table's columns, as a policy remembers them."""

from dataclasses import dataclass, field
from typing import Literal

ColumnKind = Literal["numeric", "categorical", "yes_no", "date"]
NumberForm = Literal["plain", "hours", "first_of_pair", "second_of_pair"]
DateOrder = Literal["day first", "month first"]

# The cells of "bp", such as 120/80, make two columns: "bp" and "bp (second number)".
SECOND_OF_PAIR = " (second number)"
# The last category, where those that would single a patient out were pooled.
RARE = "(a rare category)"


@dataclass(frozen=True)
class Notation:
    """How the training table wrote a column. It settles cells that new cases leave in doubt."""

    decimal_mark: str | None = None  # each mark only if the column used it
    thousands_mark: str | None = None
    date_order: DateOrder | None = None
    first_year: int | None = None  # a two-digit year lies in the 100 years from this one
    nd_is_missing: bool = True  # up to format 3; "n.d." may also mean that none was detected


@dataclass(frozen=True)
class Column:
    """A table column. Its cells are stored as float32, with NaN for a missing one.

    A category is its index in `categories`, yes/no is 1/0, and a date is days since 1970.
    """

    name: str
    kind: ColumnKind = "numeric"
    categories: tuple[str, ...] = ()
    form: NumberForm = "plain"
    missing: tuple[str, ...] = ()  # codes for a missing value, declared or found in training
    # None in format 1, whose policies go on refusing `<5`, `inf`, `NASK` and two-digit years.
    # It is not compared, as it does not change what a stored value means.
    notation: Notation | None = field(default=None, compare=False)
    unit: str | None = field(default=None, compare=False)  # the cells', or else the price list's
    # From the price list. A value outside `low` and `high` is impossible.
    low: float | None = field(default=None, compare=False)
    high: float | None = field(default=None, compare=False)

    @property
    def heading(self) -> str:
        """The column of the user's table that this one is read from."""
        second = self.form == "second_of_pair"
        return self.name.removesuffix(SECOND_OF_PAIR) if second else self.name
