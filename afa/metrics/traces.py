"""Writing `traces.parquet` a batch at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.trace import Trace


def _columns(schema: Schema) -> pa.Schema:
    start = {"method": pa.string(), "case": pa.int64(), "step": pa.int32(), "feature": pa.string()}
    outcome = {"label": pa.int32(), "probabilities": pa.list_(pa.float32())}
    if schema.numbers:
        outcome = dict.fromkeys(("label", "prediction", "low", "high"), pa.float64())
    return pa.schema(start | {"spent": pa.float64()} | outcome | {"round": pa.int32()})


def open_traces(path: Path, schema: Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, _columns(schema), compression="zstd")


def trace_table(method: Method, name: str, cases: Cases, trace: Trace) -> pa.Table:
    """One row per case and step. Step 0 has no feature, and is round 0."""
    schema = method.schema
    rows, steps = np.nonzero(np.arange(trace.spent.shape[1]) <= trace.lengths[:, None])
    bought = np.pad(trace.order, ((0, 0), (1, 0)))[rows, steps]
    names = pa.array([feature.name for feature in schema.features])
    probabilities = trace.probabilities[rows, steps]
    if method.intervals:
        beliefs = [method.decide(probabilities), *method.intervals.of(probabilities)]
    else:
        flat = pa.array(probabilities.ravel())
        beliefs = [pa.FixedSizeListArray.from_arrays(flat, len(schema.classes))]
    columns = [
        pa.repeat(name, len(rows)),
        cases.ids[rows],
        steps,
        names.take(pa.array(bought, mask=steps == 0)),
        trace.spent[rows, steps],
        schema.task.truth(cases)[rows],
        *beliefs,
        np.pad(trace.step_rounds, ((0, 0), (1, 0)))[rows, steps],
    ]
    return pa.table(columns, names=_columns(schema).names).cast(_columns(schema))
