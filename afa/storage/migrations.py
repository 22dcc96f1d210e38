"""Upgrading the parts of a policy that an earlier release stored. No other code knows their shape.

Each step takes the records of one format, as JSON, and returns those of the next. A record names
an earlier one as {"$part": position}, and the last is the method.
"""

from typing import Any

Record = dict[str, Any]

# Raised with each new rule that a policy can carry, so that no older reader runs it without.
FORMAT = 4

RENAMED_IN_2 = {"gappy": "has_missing", "advisers": "stacked_on"}


def upgraded(records: list[Record], stored_format: int) -> list[Record]:
    if stored_format < 2:
        records = _from_1(records)
    if stored_format < 4:  # 3 only added fields, whose defaults give the behaviour of 2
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
