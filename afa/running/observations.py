"""Turning what a user enters for one case into stored values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.cells.encoding import encode_value
from afa.reading.cells.measurements import with_second_numbers
from afa.reading.cells.spelling import Names, quote, suggestion
from afa.running.forms import form_of


def encode_observation(
    schema: Schema,
    values: Mapping[str, Any],
    given: np.ndarray | None = None,
    preferred: Iterable[Sequence[int]] = (),
) -> dict[int, np.ndarray]:
    """The float32 values of each feature that `values` covers, by its index; NaN for missing.

    `given` [width] holds what is known already, and NaN elsewhere. Those columns of a panel
    may be left out, or repeated; they come back as NaN. Where features overlap, the values are
    taken as the cheapest of the first `preferred` set of features that covers them.
    """
    values, owners = _by_column(schema, values)
    encoded, features = {}, {owners[name] for name in values}
    if overlaps := schema.overlaps:
        named = np.array([column.name in values for column in schema.columns])
        new = named if given is None else named & np.isnan(given)
        whole = overlaps.within(named if given is None else named | ~np.isnan(given))
        whole &= overlaps.touching(new)
        ways = (whole & np.isin(np.arange(len(whole)), way) for way in preferred)
        way = next((way for way in ways if overlaps.columns(way)[new].all()), whole)
        way = overlaps.cheapest(way, new, way)
        rest = schema.owners[named & ~overlaps.columns(way)]  # each is refused below, or known
        features = {*np.flatnonzero(way).tolist(), *rest.tolist()}
    for index in sorted(features):
        feature, slots = schema.features[index], schema.slots_of(index)
        known = np.full(len(slots), np.nan) if given is None else given[slots]
        has = {name for name, one in zip(feature.columns, known, strict=True) if not np.isnan(one)}
        if absent := [name for name in feature.columns if name not in values and name not in has]:
            raise InputError(
                f"{feature.name!r} is bought whole: give {absent[0]!r} too, empty if it is missing"
            )
        encoded[index] = found = form_of(schema).encode(index, dict.fromkeys(has) | values)
        if has:
            if (changed := np.abs(found - known) > 0).any():
                name = feature.columns[changed.argmax()]
                raise InputError(f"{name!r} is already known; to change it, start a new case")
            found[~np.isnan(known)] = np.nan
    return encoded


def encode_known(schema: Schema, values: Mapping[str, Any] | None) -> np.ndarray:
    """Any columns, also part of a panel → [width] float32, with NaN for the others and for None."""
    stored = np.full(schema.width, np.nan, dtype=np.float32)
    if values is None or (isinstance(values, Mapping) and not values):
        return stored
    _refuse_images(schema)
    values, _ = _by_column(schema, values)
    for slot, column in enumerate(schema.columns):
        if column.name in values:
            stored[slot] = encode_value(column, values[column.name])
    return stored


def known_columns(schema: Schema, names: str | Iterable[str]) -> np.ndarray | None:
    """[width] bool, from names of columns or of whole panels; None if there are none."""
    if not (names := [names] if isinstance(names, str) else list(names)):
        return None
    _refuse_images(schema)
    slots = {f.name: schema.slots[index].tolist() for index, f in enumerate(schema.features)}
    for heading in {column.heading for column in schema.columns}:
        slots[heading] = [at for at, c in enumerate(schema.columns) if c.heading == heading]
    spellings, given = Names(slots), np.zeros(schema.width, dtype=bool)
    for name in names:
        if (found := spellings.find(name)) is None:
            hint = suggestion(str(name), sorted(slots), "columns and panels")
            raise InputError(f"the policy has no column {quote(name)} to take as known. {hint}")
        given[slots[found]] = True
    return given


def _refuse_images(schema: Schema) -> None:
    if schema.image:
        raise InputError("this policy is for images, and known results are for tables")


def _by_column(schema: Schema, values: Any) -> tuple[dict[str, Any], dict[str, int]]:
    """The values under the policy's own names, and each column's feature."""
    if hasattr(values, "to_dict") and getattr(values, "ndim", None) == 1:  # a row of a pandas frame
        values = values.to_dict()
    if not isinstance(values, Mapping):
        raise InputError(f"values must map column names to values, not be {type(values).__name__}")
    owners = {name: i for i, feature in enumerate(schema.features) for name in feature.columns}
    if not values.keys() <= owners.keys():
        values = _respell(values, list(owners))
    return with_second_numbers(schema.columns, values), owners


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
