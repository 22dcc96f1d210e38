"""The keys of a data set: in `params.yaml`, as flags of `afa init`, and for `afa.fit`."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AllowInfNan, Field, ValidationInfo, field_validator, model_validator

from afa.core.errors import InputError
from afa.core.layouts import ColumnKind
from afa.core.prices import MAX_MONEY
from afa.core.schema import Label
from afa.core.sections import Section
from afa.core.tasks import TaskName
from afa.reading.penalties import find_positive_class
from afa.reading.presets.catalog import TABLE_PRESETS, preset_names

MAX_ROUNDS = 100
RECORD_KEYS = ("start", "at", "window", "headings")
Empty = Literal["not_ordered", "unavailable"]
Amount = Annotated[float | None, Field(gt=0, le=MAX_MONEY, strict=True)]


class TableKeys(Section):
    """How to read a table, wherever it comes from."""

    budget: Amount = Field(default=None, description="the most that one case may cost")
    mean_budget: Amount = Field(default=None, description="the most that cases may cost on average")
    encoding: str | None = Field(
        default=None, description="of text files that are not Unicode or Western, such as cp1251"
    )
    ignore: tuple[str, ...] = Field(default=(), description="columns to leave out")
    allow: tuple[str, ...] = Field(
        default=(), description="columns to use as they are, which afa would leave out or refuse"
    )
    group: str | None = Field(
        default=None, description="rows that agree in this column share a split"
    )
    split_by: str | None = Field(
        default=None, description="test on the latest cases by this date, or on unseen sites"
    )
    compare: tuple[str, ...] = Field(
        default=(), description="existing scores to set beside the policy; they are not features"
    )
    by: tuple[str, ...] = Field(
        default=(), description="columns that make subgroups; a sensitivity then holds in each"
    )
    columns: dict[str, ColumnKind] = Field(
        default_factory=dict, description="column: numeric, categorical, yes_no or date"
    )
    missing: tuple[int | Annotated[float, AllowInfNan()] | str, ...] = Field(
        default=(), description="codes that stand for a missing value; COLUMN=CODE for one column"
    )
    empty: Empty | None = Field(
        default=None, description="what a test's empty cell means: not_ordered, or unavailable"
    )
    positive: Label | None = Field(default=None, description="of two classes, the one to catch")
    sensitivity: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        strict=True,
        description="the share of `positive` cases that must be caught, such as 0.95",
    )
    rounds: int | None = Field(
        default=None,
        ge=1,
        le=MAX_ROUNDS,
        strict=True,
        description="tables only: order features together, at most this many times",
    )
    task: TaskName | None = Field(
        default=None, description="classification or regression; by default the label shows which"
    )
    error_price: Amount = Field(
        default=None, description="regression only: the price of each unit of error"
    )
    width: Amount = Field(
        default=None, description="regression only: stop once the 90% interval is no wider"
    )
    start: str | None = Field(
        default=None, description="with `results`: the column that says when each case began"
    )
    at: tuple[float | str, ...] = Field(
        default=(), description="with `results`: decision times from the start (default: 0h)"
    )
    window: float | str | None = Field(
        default=None, description="with `results`: how long tests can be bought (default: 24h)"
    )
    headings: dict[str, str] = Field(
        default_factory=dict,
        description="with `results`: ROLE=COLUMN, for case, test, value, unit, collected, "
        "reported and end",
    )

    @field_validator("headings", mode="before")
    @classmethod
    def _as_roles(cls, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            entries = [value] if isinstance(value, str) else value
            if not all("=" in str(entry) for entry in entries):
                raise ValueError("write ROLE=COLUMN, as in test=analyte")
            value = dict(str(entry).split("=", 1) for entry in entries)
        return {str(k): str(v) for k, v in value.items()} if isinstance(value, Mapping) else value

    @field_validator("ignore", "allow", "compare", "by", "missing", "columns", "at", mode="before")
    @classmethod
    def _as_listed(cls, value: Any, info: ValidationInfo) -> Any:
        """One name may stand for a list of one, and a data frame's headings may be numbers."""
        if value is None:
            return value
        if isinstance(value, Mapping):
            return {str(name): kind for name, kind in value.items()}
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [cls._as_plain(v) if info.field_name == "missing" else str(v) for v in values]

    @field_validator("positive", "rounds", mode="before")
    @classmethod
    def _as_plain(cls, value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    @field_validator("group", "split_by", "start", mode="before")
    @classmethod
    def _as_heading(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Integral) else value

    @model_validator(mode="after")
    def _has_a_class_to_catch(self) -> Self:
        if self.sensitivity is not None and self.positive is None:
            raise ValueError("a sensitivity needs the class to catch: name it with --positive")
        return self

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        """Raise for the first of `keys` that is given."""
        for key in keys:
            if getattr(self, key) not in (None, (), {}):
                raise InputError(f"`{key}` is for {reason}")


class _Source(Section):
    preset: str | None = Field(default=None, description="a built-in data set; or give `data`")
    data: str | None = Field(default=None, description="your table, npz file or folder of images")
    results: str | None = Field(
        default=None, description="a table or a folder with a row per result of the cases in `data`"
    )
    label: str | None = Field(default=None, description="the column to predict")
    prices: str | None = Field(
        default=None,
        description="column, price[, panel, group, group_fee, requires, minutes, unit, …]",
    )
    penalties: str | None = Field(default=None, description="a file with true, decided, penalty")


class DatasetSpec(TableKeys, _Source):
    """One entry of `datasets:`. Paths are absolute, or relative to the workspace."""

    patch: int | None = Field(
        default=None, ge=1, description="images only: a patch's side in pixels"
    )
    size: int | None = Field(
        default=None, ge=2, le=1024, description="images only: resize to this square"
    )
    views: Literal[1, 2, 8] | None = Field(
        default=None,
        description="images only: 1, 2 to train on mirror images too, 8 to add quarter turns",
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.preset is None) == (self.data is None):
            raise ValueError("give either `preset` or `data`")
        if self.preset is not None:
            if self.preset not in preset_names():
                known = ", ".join(preset_names())
                raise ValueError(f"there is no preset {self.preset!r}; choose from {known}")
            if self.label is not None or self.group is not None:
                raise ValueError("a preset has its own label and split: remove `label` and `group`")
            if self.results is not None:
                raise ValueError("`results` belong to your own table of cases: give it as `data`")
        preset = TABLE_PRESETS.get(self.preset or "")
        if self.positive is not None and preset and preset.class_counts:  # spares a download
            find_positive_class(list(preset.class_counts), self.positive)
        return self

    def path(self, key: str, root: Path) -> Path | None:
        """Of `data`, `results`, `prices` or `penalties`."""
        return None if (path := getattr(self, key)) is None else root / Path(path).expanduser()

    def input_files(self) -> list[str]:
        paths = self.data, self.results, self.prices, self.penalties
        return [path for path in paths if path is not None]
