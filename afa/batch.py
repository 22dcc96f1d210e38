"""Running a policy on many cases whose values are all at hand."""

from collections.abc import Sequence

import polars as pl

from afa.policy import Policy, limited
from afa.reading.tables.sources import TableSource
from afa.running.batches import predict_batch


def predict(
    policy: Policy,
    source: TableSource,
    budget: float | None = None,
    confidence: float | None = None,
    keep: Sequence[str] = (),
    known: Sequence[str] = (),
    width: float | None = None,
) -> pl.DataFrame:
    """One row per case: `case`, the columns to `keep`, `decision`, `spent`, `features`, and
    `probability_<class>`. A number has `prediction`, `low` and `high`, and no `decision`.

    `source` is a table; for an image policy it is a path, or an array of images. The `known`
    columns cost nothing, wherever they are filled.
    Models that MLflow has stored call this by name, so arguments may only be added.
    """
    return predict_batch(*limited(policy, budget, confidence, width), source, keep, known)
