"""The sections of `params.yaml`: their common parts, and how a user's keys override defaults."""

import difflib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from afa.core.errors import InputError
from afa.core.schema import Schema

SomeSection = TypeVar("SomeSection", bound="Section")
KeyLister = Callable[[list[str]], list[str]]  # a path of keys → the keys that may follow


class Section(BaseModel):
    """A field's description becomes its comment in `params.yaml`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Schedule(Section):
    epochs: int = Field(ge=1, description="passes over the training cases")
    max_updates: int = Field(ge=1, description="cuts the epochs short on large data")
    batch_size: int = Field(ge=2, description="cases per update")
    learning_rate: float = Field(gt=0, description="Adam's peak rate; it decays along a cosine")
    weight_decay: float = Field(ge=0, description="decoupled, as in AdamW")


class Schedules(Section):
    tables: Schedule
    images: Schedule

    def schedule(self, schema: Schema) -> Schedule:
        return self.images if schema.image else self.tables


def with_overrides(
    section: type[SomeSection],
    defaults: dict[str, Any],
    given: Mapping[str, Any],
    source: str,
    known_keys: KeyLister | None = None,
) -> SomeSection:
    """Keys that are left out, at any depth, take their defaults."""
    try:
        return section.model_validate(_merged(defaults, given))
    except ValidationError as error:
        known_keys = known_keys or partial(keys_under, defaults)
        problems = "; ".join(_explain(problem, known_keys) for problem in error.errors())
        raise InputError(f"{source}: {problems}") from None


def keys_under(defaults: dict[str, Any], path: list[str]) -> list[str]:
    for key in path:
        defaults = defaults.get(key) or {}
    return list(defaults)


def _merged(default: Any, given: Any) -> Any:
    if not isinstance(default, Mapping) or not isinstance(given, Mapping | None):
        return given
    changed = {key: _merged(default.get(key), value) for key, value in (given or {}).items()}
    return {**default, **changed}


def _explain(problem: ErrorDetails, known_keys: KeyLister) -> str:
    path = [str(part) for part in problem["loc"]]
    key, message = ".".join(path), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(path[-1], known_keys(path[:-1]), n=1)
        return f"{key} is not a known key" + (f" (did you mean {close[0]}?)" if close else "")
    if problem["type"] == "model_type":
        message = f"should hold keys, such as {', '.join(known_keys(path)[:3])}"
    shown = "" if isinstance(problem["input"], Mapping) else f" (it is {problem['input']!r})"
    return f"{key}: {message}{shown}"
