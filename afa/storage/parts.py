"""Storing parts as JSON and safetensors, so that loading unpickles nothing."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load, save

from afa.core.parts import Foreign, Part
from afa.core.schema import Schema
from afa.core.step import resolve
from afa.storage.kinds import KINDS
from afa.storage.migrations import FORMAT, upgraded

SomePart = TypeVar("SomePart", bound=Part)

STRUCTURE_FILE = "parts.json"
ARRAYS_FILE = "arrays.safetensors"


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
    trusted: Collection[str] = (),
    stored_format: int = FORMAT,
) -> Part:
    """From the contents of the two files."""
    arrays = load(stored_arrays)
    parts: list[Part] = []

    def decode(value: Any) -> Any:
        match value:
            case {"$part": position}:
                return parts[position]
            case {"$array": name}:
                return arrays[name]
            case {"$foreign": content}:
                return Foreign.restore(decode(content), trusted)
            case dict():
                return {key: decode(item) for key, item in value.items()}
            case list():
                return [decode(item) for item in value]
        return value

    for record in upgraded(json.loads(structure), stored_format):
        part_class: type[Part] = resolve(KINDS[record["kind"]])
        parts.append(part_class.restore(decode(record["fields"]), schema))
    return parts[-1]


def load_part(folder: Path, schema: Schema, expected: type[SomePart]) -> SomePart:
    """Read what `save_part` wrote, onto the CPU."""
    structure, arrays = ((folder / file).read_bytes() for file in (STRUCTURE_FILE, ARRAYS_FILE))
    part = decode_part(structure, arrays, schema)
    if not isinstance(part, expected):
        raise ValueError(f"{folder} holds a {part.kind}, not a {expected.__name__}")
    return part
