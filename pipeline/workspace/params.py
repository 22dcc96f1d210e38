"""What `params.yaml` may hold, and reading it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator
from ruamel.yaml import YAML, YAMLError

from afa.budgeted.settings import BudgetedSettings
from afa.core.errors import InputError
from afa.core.overrides import keys_under, with_overrides
from afa.reading.spec import DatasetSpec
from afa.settings import Settings

PARAMS_FILE = "params.yaml"
DEFAULT_PRESETS = ("breast_cancer", "digits")
# A name becomes a folder, a DVC stage, a word in a shell command and an MLflow model.
DATASET_NAME = re.compile(r"\w[\w-]{0,63}")
RESERVED_NAME = "budgeted"
FILE_KEYS = ("data", "prices", "penalties")  # of a data set

Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]


class Params(Settings):
    seeds: list[Seed] = Field(
        default=[0], min_length=1, description="every data set is split and trained once per seed"
    )
    datasets: dict[str, DatasetSpec] = Field(
        min_length=1, description="by name: a preset, or your own data with its label and prices"
    )
    budgeted: BudgetedSettings = BudgetedSettings()

    @field_validator("seeds")
    @classmethod
    def _seeds_differ(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @field_validator("datasets")
    @classmethod
    def _names_are_plain(cls, datasets: dict[str, DatasetSpec]) -> dict[str, DatasetSpec]:
        for name in datasets:
            if not DATASET_NAME.fullmatch(name) or name.lower() == RESERVED_NAME:
                raise ValueError(
                    f"{name!r} cannot name a data set: use up to 64 letters, digits, _ and -, "
                    f"and not {RESERVED_NAME!r}"
                )
        return datasets


def default_params() -> dict[str, Any]:
    """Every key but `datasets`, as plain values."""
    return Params.model_construct(datasets={}).model_dump(mode="json", exclude={"datasets"})


def load_params(path: Path) -> Params:
    return validate_params(parse_yaml(path.read_bytes(), str(path)), str(path))


def parse_yaml(text: str | bytes, source: str, keep_comments: bool = False) -> Any:
    """With DVC's own parser, which reads `1e-3` as a number and `no` as text."""
    try:
        return YAML(typ="rt" if keep_comments else "safe").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{where}: not valid YAML: {getattr(error, 'problem', error)}") from None


def validate_params(given: Any, source: str = PARAMS_FILE) -> Params:
    """Keys that are left out, at any depth, take their defaults."""
    if not isinstance(given, Mapping):
        raise InputError(f"{source} must hold keys such as `seeds` and `datasets`")
    if "format" in given:  # format 1 has no such key
        raise InputError(f"{source} has format {given['format']}, a later release's; upgrade afa")
    return with_overrides(Params, default_params(), given, source, _keys_under)


def _keys_under(path: list[str]) -> list[str]:
    if path[:1] == ["datasets"]:
        return list(DatasetSpec.model_fields)
    return keys_under(default_params() | {"datasets": {}}, path)
