"""Upgrading the parts of a policy that an earlier release stored. No other code knows their shape.

Each step takes the records of one format, as JSON, and returns those of the next. A record names
an earlier one as {"$part": position}, and the last is the method or its out-of-fold parts.
"""

import io
import json
from base64 import b64encode
from typing import Any
from zipfile import ZipFile

import numpy as np
from safetensors.numpy import save

from afa.core.schema import Schema

Record = dict[str, Any]

# Raised with each new rule that a policy can carry, so that no older reader runs it without.
FORMAT = 4

# The only classes of afa that the skops archive of a user's method may name. They hold plain data,
# so they need no trust. To move one takes a step in `upgraded_archive`.
KEPT_NETWORK = "afa.storage.parts.KeptNetwork"
KEPT_TRAINING = "afa.selectors.own_method.Training"

RENAMED_IN_2 = {"gappy": "has_missing", "advisers": "stacked_on"}
TRAINING_MODULE_IN_3 = "afa.methods.own_method.training"


def upgraded(records: list[Record], stored_format: int) -> list[Record]:
    if stored_format < 2:
        records = _from_1(records)
    # 3 only added fields, whose defaults give the behaviour of 2.
    if stored_format < 4 and records[-1]["kind"] != "cross_fitted":
        records = _from_3(records)
    return records


def _from_1(records: list[Record]) -> list[Record]:
    """It kept tensors apart from arrays, and its price rule wrapped the selector."""
    records = _renamed(records, {"$tensor": "$array"})
    for record in records:
        record["fields"] = {RENAMED_IN_2.get(k, k): v for k, v in record["fields"].items()}
    method = records[-1]["fields"]
    method["selector"] = outer = method.pop("policy")
    if (wrapper := records[outer["$part"]])["kind"] == "worth_its_price":
        method |= {"selector": wrapper["fields"].pop("policy"), "price_rule": outer}
    return records


def _from_3(records: list[Record]) -> list[Record]:
    """Its method held the limits one by one, and always ran to the budget that it trained for."""
    *parts, method = records
    fields = method["fields"]
    for part in parts:
        if part["kind"] == "worth_its_price":
            part["fields"].pop("wrapped", None)
    sensitivity = fields.pop("sensitivity_rule", None)
    levels = fields.pop("confidence", None), fields.pop("width", None)
    stop = {
        "budget": sensitivity and parts[sensitivity["$part"]]["fields"]["budget"],
        "level": levels[1] if fields.get("intervals") else levels[0],
        "price": fields.pop("price_rule", None),
        "rounds": fields.pop("rounds", None),
        "sensitivity": sensitivity,
    }
    fields.pop("cross_fitted", None)
    saved = {"kind": "saved_method", "fields": fields | {"stop": {"$part": len(parts)}}}
    return [*parts, {"kind": "stopping", "fields": stop}, saved]


def _renamed(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _renamed(item, names) for key, item in value.items()}
    return [_renamed(item, names) for item in value] if isinstance(value, list) else value


def upgraded_archive(stored: np.ndarray, schema: Schema, stored_format: int) -> np.ndarray:
    """The bytes of a skops archive. Up to format 3, a user's method that kept `training`, or its
    `predict`, held afa's objects by the modules and the attributes that they had then.
    """
    if stored_format > 3:
        return stored

    def upgraded_node(node: Record) -> Record:
        match node:
            case {"__module__": module, "__class__": "Training"} if module == TRAINING_MODULE_IN_3:
                return node | _naming(KEPT_TRAINING)
            case {
                "__loader__": "PartialNode",
                "content": {"func": {"__module__": module}, "args": {"content": [_, network]}},
            } if module == TRAINING_MODULE_IN_3:
                state = json.dumps(_kept_network(network, old, schema))
                content = _naming("builtins.str") | {"__loader__": "JsonNode", "content": state}
                return (
                    node | _naming(KEPT_NETWORK) | {"__loader__": "ObjectNode", "content": content}
                )
        return node

    result = io.BytesIO()
    with ZipFile(io.BytesIO(stored.tobytes())) as old, ZipFile(result, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=upgraded_node)).encode()
            new.writestr(name, content)
    return np.frombuffer(result.getvalue(), np.uint8)


def _naming(path: str) -> Record:
    module, _, name = path.rpartition(".")
    return {"__module__": module, "__class__": name}


def _kept_network(network: Record, archive: ZipFile, schema: Schema) -> Record:
    """The state of a `KeptNetwork` in format 4, from the skops node of a table's network."""
    arrays: dict[str, np.ndarray] = {}

    def encoded(node: Record) -> Any:
        if node["__loader__"] == "JsonNode":
            return json.loads(node["content"])
        if node["__loader__"] == "DictNode":
            return {key: encoded(item) for key, item in node["content"].items()}
        array = np.load(io.BytesIO(archive.read(node["file"])))
        if not array.ndim:
            return array.item()
        arrays[node["file"]] = np.ascontiguousarray(array)
        return {"$array": node["file"]}

    attributes = network["content"]["content"]
    scaling = attributes["config"]["content"].pop("scaling")["content"]["content"]
    config = encoded(attributes["config"]) | {"scaling": {"$part": 0}}
    parts = {
        "normal_scores": {name: encoded(scaling[name]) for name in ("knots", "scores")},
        "table_backbone": {"config": config, "weights": encoded(attributes["weights"])},
    }
    return {
        "format": 4,
        "schema": schema.to_json(),
        "parts": json.dumps([{"kind": kind, "fields": fields} for kind, fields in parts.items()]),
        "arrays": b64encode(save(arrays)).decode(),
    }
