"""Storing policies and predictors as JSON and safetensors, so that loading unpickles nothing."""

import dataclasses
import json
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from afa.core.schema import Schema

STRUCTURE_FILE = "parts.json"
ARRAYS_FILE = "arrays.safetensors"


class Part:
    """Something that can be stored. Declare it as `class Mine(Part, kind="mine")`.

    A dataclass needs nothing more if its fields are JSON values, arrays, tensors, other parts, or
    lists and dicts of those; a field named `schema` is filled in on loading. The kind and the
    exported names are a stored format: they cannot change once released.
    """

    kinds: ClassVar[dict[str, type["Part"]]] = {}
    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind
            Part.kinds[kind] = cls

    def export(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _field_names(self) if name != "schema"}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        return cls(**stored, **({"schema": schema} if "schema" in _field_names(cls) else {}))


SomePart = TypeVar("SomePart", bound=Part)


def _field_names(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass) if field.init]


def save_part(part: Part, folder: Path) -> None:
    """Write `part` and all that it holds. A part that is held twice is stored once."""
    arrays: dict[str, torch.Tensor] = {}
    records: list[dict[str, Any]] = []
    positions: dict[int, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Part):
            if id(value) not in positions:
                records.append({"kind": value.kind, "fields": encode(value.export())})
                positions[id(value)] = len(records) - 1
            return {"$part": positions[id(value)]}
        if isinstance(value, torch.Tensor | np.ndarray):
            name, is_tensor = str(len(arrays)), isinstance(value, torch.Tensor)
            tensor = value.detach().cpu() if isinstance(value, torch.Tensor) else value.copy()
            arrays[name] = torch.as_tensor(tensor).clone(memory_format=torch.contiguous_format)
            return {"$tensor" if is_tensor else "$array": name}
        if isinstance(value, dict):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    encode(part)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / STRUCTURE_FILE).write_text(json.dumps(records), encoding="utf-8")
    save_file(arrays, folder / ARRAYS_FILE)


def load_part(folder: Path, schema: Schema, expected: type[SomePart]) -> SomePart:
    """Read a part onto the CPU. The modules of its kinds must be imported: see `afa.registry`."""
    arrays = load_file(folder / ARRAYS_FILE)
    parts: list[Part] = []

    def decode(value: Any) -> Any:
        match value:
            case {"$part": position}:
                return parts[position]
            case {"$tensor": name}:
                return arrays[name]
            case {"$array": name}:
                return arrays[name].numpy()
            case dict():
                return {key: decode(item) for key, item in value.items()}
            case list():
                return [decode(item) for item in value]
        return value

    for record in json.loads((folder / STRUCTURE_FILE).read_text(encoding="utf-8")):
        parts.append(Part.kinds[record["kind"]].restore(decode(record["fields"]), schema))
    if not isinstance(parts[-1], expected):
        raise ValueError(f"{folder} holds a {parts[-1].kind}, not a {expected.__name__}")
    return parts[-1]
