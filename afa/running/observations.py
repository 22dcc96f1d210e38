"""Turning what a user enters for one case into stored values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.tables.pairs import with_second_numbers
from afa.reading.tables.spelling import Names, quote, suggestion
from afa.running.forms import form_of


def encode_observation(schema: Schema, values: Mapping[str, Any]) -> dict[int, np.ndarray]:
    """The float32 values of each feature that `values` covers, by its index; NaN for missing."""
    if hasattr(values, "to_dict") and getattr(values, "ndim", None) == 1:  # a row of a pandas frame
        values = values.to_dict()
    if not isinstance(values, Mapping):
        raise InputError(f"values must map column names to values, not be {type(values).__name__}")
    owners = {name: i for i, feature in enumerate(schema.features) for name in feature.columns}
    if not values.keys() <= owners.keys():
        values = _respell(values, list(owners))
    values = with_second_numbers(schema.columns, values)
    encoded = {}
    for index in sorted({owners[name] for name in values}):
        feature = schema.features[index]
        if absent := [name for name in feature.columns if name not in values]:
            raise InputError(
                f"{feature.name!r} is bought whole: give {absent[0]!r} too, empty if it is missing"
            )
        encoded[index] = form_of(schema).encode(index, values)
    return encoded


def _respell(values: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    """As in files, letter case and stray spaces in a column's name do not matter."""
    spellings = Names(columns)
    respelt = {}
    for name, value in values.items():
        column = spellings.find(name)
        if column is None:
            hint = suggestion(str(name), columns, "columns")
            raise InputError(f"the policy has no column {quote(name)}. {hint}")
        if column in respelt:
            raise InputError(f"column {quote(column)} is given twice")
        respelt[column] = value
    return respelt
