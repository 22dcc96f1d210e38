"""A table's columns, as a policy remembers them."""

from dataclasses import dataclass
from typing import Literal

ColumnKind = Literal["numeric", "categorical", "yes_no", "date"]


@dataclass(frozen=True)
class Column:
    """A table column. Its cells are stored as float32, with NaN for a missing one.

    A category is its index in `categories`, yes/no is 1/0, and a date is days since 1970.
    """

    name: str
    kind: ColumnKind = "numeric"
    categories: tuple[str, ...] = ()
