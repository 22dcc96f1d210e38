"""How a built-in data set is described."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from afa.core.layouts import ColumnKind

UCI = "https://archive.ics.uci.edu/static/public/"

PriceRow = tuple[str, float, str | None, float | None]  # column, price, group, group_fee


@dataclass(frozen=True)
class RemoteFile:
    """`url` is the file itself, a zip archive that holds it, or the page to log in at."""

    name: str
    url: str
    sha256: str | None = None
    needs_login: bool = False
    other_names: tuple[str, ...] = ()  # of copies that are accepted in its place


@dataclass(frozen=True)
class TablePreset:
    source: RemoteFile | Callable[[], pl.DataFrame]
    label: str
    class_counts: Mapping[str, int]  # after `prepare`; tells a damaged or different file
    header: Sequence[str] | None = None  # for files that have none
    separator: str | None = ","  # None for runs of spaces
    prepare: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # gets every cell as text
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)
    test_file: RemoteFile | None = None
    paper_split: bool = False
    fill_with_medians: bool = False
    budget: float | None = None
    prices: tuple[PriceRow, ...] = ()
    follow_up: tuple[str, ...] = ()  # columns that are known only after the outcome
    rows: int = 0  # in place of `class_counts`, for a label that is a number
    positive: str | int | None = None  # the class to catch, where it is not the rarer

    def caveat(self, used: Collection[str]) -> str | None:
        """For a data set made of the `used` columns."""
        if not (late := [name for name in self.follow_up if name in used]):
            return None
        return (
            "This data set exists to reproduce the paper: it has follow-up columns "
            f"({', '.join(late)}) that nobody knows at the time of the decision, so its scores are "
            "too good unless you `ignore` them."
        )


@dataclass(frozen=True)
class ImagePreset:
    library: Literal["medmnist", "cifar", "fashion_mnist", "imagenette", "digits"]
    patch: int
    views: int  # 8 where the subject has no up or side, 2 where only its side is arbitrary
    size: int | None = None
