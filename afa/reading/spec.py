"""One entry of `datasets:` in `params.yaml`."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from afa.core.layouts import ColumnKind
from afa.core.prices import MAX_MONEY
from afa.core.schema import Label
from afa.core.sections import Section
from afa.core.tasks import TaskName
from afa.reading.ordering_rules import MAX_ROUNDS
from afa.reading.penalties import check_sensitivity, find_positive_class
from afa.reading.presets.catalog import TABLE_PRESETS, preset_names

IMAGE_KEYS = ("patch", "size", "views")


class DatasetSpec(Section):
    """Paths are absolute, or relative to the workspace."""

    preset: str | None = Field(default=None, description="a built-in data set; or give `data`")
    data: str | None = Field(default=None, description="your table, npz file or folder of images")
    label: str | None = Field(default=None, description="the column to predict")
    budget: float | None = Field(
        default=None, gt=0, le=MAX_MONEY, strict=True, description="the most that one case may cost"
    )
    prices: str | None = Field(
        default=None, description="a file with column, price, panel, group, group_fee"
    )
    penalties: str | None = Field(default=None, description="a file with true, decided, penalty")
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
    columns: dict[str, ColumnKind] = Field(
        default_factory=dict, description="column: numeric, categorical, yes_no or date"
    )
    missing: tuple[int | float | str, ...] = Field(
        default=(), description="codes that stand for a missing value; COLUMN=CODE for one column"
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
    error_price: float | None = Field(
        default=None,
        gt=0,
        le=MAX_MONEY,
        strict=True,
        description="regression only: the price of each unit of error",
    )
    width: float | None = Field(
        default=None,
        gt=0,
        le=MAX_MONEY,
        strict=True,
        description="regression only: stop once the 90% interval is no wider",
    )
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
        return self

    @model_validator(mode="after")
    def _has_a_class_to_catch(self) -> Self:
        check_sensitivity(self.positive, self.sensitivity)
        preset = TABLE_PRESETS.get(self.preset or "")
        if self.positive is not None and preset and preset.class_counts:  # spares a download
            find_positive_class(list(preset.class_counts), self.positive)
        return self

    def table_options(self, root: Path) -> dict[str, Any]:
        """The keyword arguments of `dataset_from_table`. Paths start at `root`."""
        options = self.model_dump(exclude={"preset", "data", "label", *IMAGE_KEYS})
        files = (key for key in ("prices", "penalties") if options[key] is not None)
        return options | {key: root / Path(options[key]).expanduser() for key in files}

    def input_files(self) -> list[str]:
        return [path for path in (self.data, self.prices, self.penalties) if path is not None]
