"""Running a policy on many cases whose values are all at hand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from afa.core.acquisition import STOP, Trace, batch_slices
from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.method import decide
from afa.core.schema import Schema
from afa.reading.tables.encoding import encode_cases
from afa.reading.tables.sources import TableSource, read_table
from afa.running.case import Policy, limited


def predict(
    policy: Policy,
    source: TableSource,
    budget: float | None = None,
    confidence: float | None = None,
    keep: Sequence[str] = (),
) -> pl.DataFrame:
    """One row per case: `case`, the columns to `keep`, `decision`, `spent`, `features`, and
    `probability_<class>`.

    `source` is a table; for an image policy it is a path, or an array of images.
    Models that MLflow has stored call this by name, so its signature is fixed.
    """
    method, budget = limited(policy, budget, confidence)
    schema = method.schema
    values, carried = (
        _read_images(schema, source, keep) if schema.image else _read(schema, source, keep)
    )
    ids = np.arange(len(values))
    cases = Cases(ids, values, np.zeros_like(ids))
    results = pl.concat(
        _results(schema, method.run_to_decisions(cases[rows], budget))
        for rows in batch_slices(schema, len(ids))
    )
    if clashes := sorted(carried.keys() & {"case", *results.columns}):
        raise InputError(
            f"column {clashes[0]!r} cannot be kept, as the result has one of that name"
        )
    return pl.DataFrame({"case": ids, **carried}).hstack(results)


def _read(
    schema: Schema, source: TableSource, keep: Sequence[str]
) -> tuple[np.ndarray, dict[str, pl.Series]]:
    table = read_table(source, expected=[column.name for column in schema.columns])
    kept = [table.require(name, "it is to be kept") for name in keep]
    return encode_cases(schema, table), {name: table.text(name) for name in kept}


def _read_images(
    schema: Schema, source: Path | np.ndarray, keep: Sequence[str]
) -> tuple[np.ndarray, dict[str, pl.Series]]:
    from afa.reading.image_dataset import encode_images  # tables need no image libraries

    layout = schema.image
    assert layout is not None
    if keep:
        raise InputError("images have no columns to keep; the result names each image")
    if isinstance(source, str | Path):
        names, values = encode_images(schema, Path(source))
        return values, {"image": pl.Series(names)}
    images, shape = np.asarray(source), (layout.height, layout.width, layout.channels)
    fits = images.size and (images.shape[1:] == shape or (*images.shape[1:], 1) == shape)
    if not (fits and np.isin(images, np.arange(256)).all()):
        raise InputError(
            f"images must be whole numbers from 0 to 255, shaped (cases, {str(shape)[1:]}; "
            f"these are {images.dtype}, shaped {images.shape}"
        )
    return layout.flatten(images.astype(np.uint8)), {}


def _results(schema: Schema, trace: Trace) -> pl.DataFrame:
    probabilities = trace.probabilities[:, -1]
    names = [feature.name for feature in schema.features]
    features = [[names[index] for index in row if index != STOP] for row in trace.order.tolist()]
    return pl.DataFrame(
        {
            "decision": pl.Series(schema.classes, strict=False)[decide(schema, probabilities)],
            "spent": trace.spent[:, -1],
            "features": pl.Series(features, dtype=pl.List(pl.String)),
            **{f"probability_{c}": probabilities[:, i] for i, c in enumerate(schema.classes)},
        }
    )
