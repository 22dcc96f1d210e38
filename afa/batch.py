"""Running a policy on many cases whose values are all at hand."""

from collections.abc import Sequence

import polars as pl

from afa.policy import Policy, limited
from afa.reading.files.sources import TableSource
from afa.running.batches import predict_batch, read_batch


def predict(
    policy: Policy,
    source: TableSource,
    budget: float | None = None,
    confidence: float | None = None,
    keep: Sequence[str] = (),
    known: Sequence[str] = (),
    width: float | None = None,
    *,
    allow: Sequence[str] = (),
    encoding: str | None = None,
    results: TableSource | None = None,
) -> pl.DataFrame:
    """One row per case: `case`, the columns to `keep`, `decision`, `spent`, `features`, and
    `probability_<class>`. A number has `prediction`, `low` and `high`, and no `decision`. Under
    critical limits, a case with `alerts` has a null `decision`, unless that is the positive class.

    `source` is a table; for an image policy it is a path, or an array of images. The `known`
    columns cost nothing, wherever they are filled. A column that has moved as a whole, as into
    other units, is refused unless `allow` names it. `results` has a row per result, for a policy
    that was trained on records.
    Models that MLflow has stored call this by name, so arguments may only be added.
    """
    method, budget = limited(policy, budget, confidence, width)
    batch = read_batch(method, source, keep=keep, allow=allow, encoding=encoding, results=results)
    return predict_batch(method, budget, batch, known)
