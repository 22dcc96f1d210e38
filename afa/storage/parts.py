"""Storing parts as JSON and safetensors, so that loading unpickles nothing."""

import json
from base64 import b64decode, b64encode
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load, save

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.parts import Foreign, Part
from afa.core.schema import Schema
from afa.core.step import resolve
from afa.storage.kinds import KINDS
from afa.storage.migrations import FORMAT, KEPT_NETWORK, KEPT_TRAINING, upgraded, upgraded_archive

SomePart = TypeVar("SomePart", bound=Part)

STRUCTURE_FILE = "parts.json"
ARRAYS_FILE = "arrays.safetensors"


def save_part(part: Part, folder: Path) -> None:
    structure, arrays = encode_part(part)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / STRUCTURE_FILE).write_bytes(structure)
    (folder / ARRAYS_FILE).write_bytes(arrays)  # safetensors' `save_file` would ignore the umask


def encode_part(part: Part) -> tuple[bytes, bytes]:
    """The contents of the two files. A part that is held twice is stored once."""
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
    return json.dumps(records).encode(), save(arrays)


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
                archive = upgraded_archive(decode(content), schema, stored_format)
                return Foreign.restore(archive, [*trusted, KEPT_NETWORK, KEPT_TRAINING])
            case dict():
                return {key: decode(item) for key, item in value.items()}
            case list():
                return [decode(item) for item in value]
        return value

    for record in upgraded(json.loads(structure), stored_format):
        part_class: type[Part] = resolve(KINDS[record["kind"]])
        parts.append(part_class.restore(decode(record["fields"]), schema))
    return parts[-1]


def load_part(
    folder: Path, schema: Schema, expected: type[SomePart], stored_format: int = FORMAT
) -> SomePart:
    """Read what `save_part` wrote, onto the CPU."""
    structure, arrays = ((folder / file).read_bytes() for file in (STRUCTURE_FILE, ARRAYS_FILE))
    part = decode_part(structure, arrays, schema, stored_format=stored_format)
    if not isinstance(part, expected):
        raise ValueError(f"{folder} holds a {part.kind}, not a {expected.__name__}")
    return part


class KeptNetwork:
    """`training.predict`, which a user's method may keep: known values → probabilities.

    skops stores an object by its module and attributes, so this one shows it only encoded parts.
    """

    def __init__(self, schema: Schema, network: Any) -> None:
        self.schema, self.network = schema, network

    def __call__(self, known: np.ndarray) -> np.ndarray:
        cases = Cases.unlabelled(np.asarray(known, dtype=np.float32))
        buys_nothing = resolve(KINDS["order_policy"])([])
        given = ~np.isnan(cases.values)
        schema = replace(self.schema, always=()) if self.schema.always else self.schema  # buys none
        trace = acquire(schema, buys_nothing, self.network, cases, given=given)
        return trace.probabilities[:, -1]

    def __getstate__(self) -> dict[str, Any]:
        structure, arrays = encode_part(self.network)
        return {
            "format": FORMAT,
            "schema": self.schema.to_json(),
            "parts": structure.decode(),
            "arrays": b64encode(arrays).decode(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.schema = Schema.from_json(state["schema"])
        structure, arrays = state["parts"].encode(), b64decode(state["arrays"])
        self.network = decode_part(structure, arrays, self.schema, stored_format=state["format"])
