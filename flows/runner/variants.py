"""The combinations of parameter values that a sweep tries."""

from collections.abc import Sequence
from itertools import product
from json import dumps
from math import prod

from pydantic import BaseModel, Field

from afa.core.errors import InputError
from flows.runner.run_params import Document, chosen_params, narrowed
from pipeline.workspace.params import parse_yaml, validate_params
from pipeline.workspace.workspace import Workspace

MAX_CELLS = 1000


class Axis(BaseModel):
    key: str = Field(description="A key of params.yaml, such as stage2.tables.epochs")
    values: str = Field(description="Separated by commas, such as 10, 20, 40")


def variants(
    home: Workspace,
    datasets: Sequence[str],
    seeds: Sequence[int],
    vary: Sequence[Axis],
    overrides: Sequence[str],
) -> dict[str, Document]:
    """The params of each combination, by its description. All are checked before any runs."""
    keys = [axis.key.strip() for axis in vary]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"vary: {twice[0]} is listed twice")
    choices = [_settings(key, axis.values) for key, axis in zip(keys, vary, strict=True)]
    _require_few(prod(map(len, choices)))
    documents, cells = {}, 0
    for combination in product(*choices):
        document = chosen_params(home, [*overrides, *combination], datasets, seeds)
        params = validate_params(document)
        cells += len(params.datasets) * len(params.seeds)
        _require_few(cells)
        documents[", ".join(combination)] = narrowed(document, list(params.datasets), [])
    return documents


def _settings(key: str, text: str) -> list[str]:
    """`10, 20` and `[10, 20]` are both two values; `[gdfs], [dime]` is two lists."""
    values = parse_yaml(f"[{text}]", f"vary: the values of {key}")
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    if not values:
        raise InputError(f"vary: give {key} some values, as in 10, 20, 40")
    settings = (f"{key}={dumps(value, ensure_ascii=False, default=str)}" for value in values)
    return list(dict.fromkeys(settings))


def _require_few(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"this sweep has {cells} cells or more; the limit is {MAX_CELLS}")
