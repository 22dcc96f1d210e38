"""Writing `traces.parquet` a batch at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.core.trace import Trace

COLUMNS = pa.schema(
    {
        "method": pa.string(),
        "case": pa.int64(),
        "step": pa.int32(),
        "feature": pa.string(),
        "spent": pa.float64(),
        "label": pa.int32(),
        "probabilities": pa.list_(pa.float32()),
        "round": pa.int32(),
    }
)


def open_traces(path: Path) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, COLUMNS, compression="zstd")


def trace_table(schema: Schema, method: str, cases: Cases, trace: Trace) -> pa.Table:
    """One row per case and step. Step 0 has no feature, and is round 0."""
    rows, steps = np.nonzero(np.arange(trace.spent.shape[1]) <= trace.lengths[:, None])
    bought = np.pad(trace.order, ((0, 0), (1, 0)))[rows, steps]
    names = pa.array([feature.name for feature in schema.features])
    probabilities = pa.array(trace.probabilities[rows, steps].ravel())
    columns = [
        pa.repeat(method, len(rows)),
        cases.ids[rows],
        steps,
        names.take(pa.array(bought, mask=steps == 0)),
        trace.spent[rows, steps],
        cases.labels[rows],
        pa.FixedSizeListArray.from_arrays(probabilities, len(schema.classes)),
        np.pad(trace.step_rounds, ((0, 0), (1, 0)))[rows, steps],
    ]
    return pa.table(columns, names=COLUMNS.names).cast(COLUMNS)
