"""Storing selectors and predictors as JSON and safetensors, so that loading unpickles nothing."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load, save

from afa.core.foreign import Foreign
from afa.core.references import Reference, resolve
from afa.core.schema import Schema

STRUCTURE_FILE = "parts.json"
ARRAYS_FILE = "arrays.safetensors"


class Part:
    """Something that can be stored. Declare it as `class Mine(Part, kind="mine")`.

    A dataclass needs nothing more if its fields are JSON values, arrays, other parts, or
    lists and dicts of those; a field named `schema` is filled in on loading. The kind and the
    exported names are a stored format: a field that is renamed must stay readable.
    """

    kind: ClassVar[str]
    format_1_names: ClassVar[dict[str, str]] = {}  # of the fields that have another name now

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind

    def export(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _field_names(self) if name != "schema"}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        fields = {cls.format_1_names.get(name, name): value for name, value in stored.items()}
        return cls(**fields, **({"schema": schema} if "schema" in _field_names(cls) else {}))


def _field_names(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass) if field.init]


def save_part(part: Part, folder: Path) -> None:
    """Write `part` and all that it holds. A part that is held twice is stored once."""
    arrays: dict[str, np.ndarray] = {}
    records: list[dict[str, Any]] = []
    positions: dict[int, int] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Part):
            if id(value) not in positions:
                records.append({"kind": value.kind, "fields": encode(value.export())})
                positions[id(value)] = len(records) - 1
            return {"$part": positions[id(value)]}
        if isinstance(value, Foreign):
            return {"$foreign": encode(value.stored())}
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = np.array(value, order="C")
            return {"$array": name}
        if isinstance(value, dict):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    encode(part)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / STRUCTURE_FILE).write_text(json.dumps(records), encoding="utf-8")
    (folder / ARRAYS_FILE).write_bytes(save(arrays))  # `save_file` would ignore the umask


def decode_part(
    structure: bytes,
    stored_arrays: bytes,
    schema: Schema,
    kinds: Mapping[str, Reference],
    trusted: Collection[str] = (),
) -> Part:
    """From the contents of the two files. `kinds` gives the class of each kind: see `afa.kinds`."""
    arrays = load(stored_arrays)
    parts: list[Part] = []

    def decode(value: Any) -> Any:
        match value:
            case {"$part": position}:
                return parts[position]
            case {"$array": name} | {"$tensor": name}:  # format 1 has both
                return arrays[name]
            case {"$foreign": content}:
                return Foreign.restore(decode(content), trusted)
            case dict():
                return {key: decode(item) for key, item in value.items()}
            case list():
                return [decode(item) for item in value]
        return value

    for record in json.loads(structure):
        part_class: type[Part] = resolve(kinds[record["kind"]])
        parts.append(part_class.restore(decode(record["fields"]), schema))
    return parts[-1]
