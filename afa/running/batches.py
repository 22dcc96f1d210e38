"""Many cases whose values are all at hand, from a file to a table of decisions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.records import DECISION_TIME
from afa.core.saved_method import SavedMethod, alerted, can_alert
from afa.core.trace import Trace
from afa.reading.files.sources import read_table
from afa.reading.records.joined import join_for_policy
from afa.running.alerts import alerts_of, critical_alerts
from afa.running.forms import ImageForm
from afa.running.observations import known_columns
from afa.running.unusual import read_checked

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    values: np.ndarray  # [cases, width], as stored
    carried: dict[str, pl.Series]  # the columns that the result carries along
    notes: list[str]
    positions: np.ndarray | None = None  # [cases] in the table, where a row may give several cases


def read_batch(
    method: SavedMethod,
    source: Any,
    *,
    keep: Sequence[str] = (),
    allow: Sequence[str] = (),
    encoding: str | None = None,
    results: Any = None,
) -> Batch:
    """A table, or images. A column that has moved as a whole is refused, unless it is allowed."""
    schema = method.schema
    if schema.image:
        if results is not None:
            raise InputError("this policy is for images, and --results is for tables")
        return Batch(*ImageForm(schema).read(source, keep), notes=[])
    headings = [column.heading for column in schema.columns]
    table = read_table(source, expected=headings, encoding=encoding)
    if joined := join_for_policy(schema, table, results, encoding):
        table, keep = joined.table, [joined.key, *keep]
    kept = [table.require(name, "it is to be kept") for name in keep]
    values, notes = read_checked(method, table, allow)
    carried = {name: table.text(name) for name in kept}
    if joined is None:
        return Batch(values, carried, notes)
    carried[DECISION_TIME] = pl.Series(joined.hours)
    if "case" in carried:  # the result's own first column
        carried = {"case id": carried.pop("case"), **carried}
    return Batch(values, carried, notes, joined.cases)


def predict_batch(
    method: SavedMethod, budget: float, batch: Batch, known: Sequence[str] = ()
) -> pl.DataFrame:
    given = known_columns(method.schema, known)
    for note in batch.notes:
        logger.warning(note)
    results = decide_batch(method, budget, batch.values, given)
    if "alerts" in results.columns and (count := results["alerts"].count()):
        logger.warning(f"Warning: cases that a clinician must see: {count:,}. See `alerts`.")
    if clashes := sorted(batch.carried.keys() & {"case", *results.columns}):
        raise InputError(
            f"column {clashes[0]!r} cannot be kept, as the result has one of that name"
        )
    positions = np.arange(len(results)) if batch.positions is None else batch.positions
    return pl.DataFrame({"case": positions, **batch.carried}).hstack(results)


def decide_batch(
    method: SavedMethod, budget: float, values: np.ndarray, given: np.ndarray | None
) -> pl.DataFrame:
    """For stored `values` [cases, width]. It logs nothing."""
    cases = Cases.unlabelled(values)
    return pl.concat(
        _decided(method, budget, cases[rows], given)
        for rows in batch_slices(method.schema, len(cases))
    )


def _decided(
    method: SavedMethod, budget: float, cases: Cases, given: np.ndarray | None
) -> pl.DataFrame:
    trace = method.run(cases, budget, given, ends_only=True)
    schema, results = method.schema, _results(method, trace)
    if not can_alert(method):
        return results
    # A critical result that the table holds is reported even if the policy did not order it.
    seen = trace.seen(schema) | (False if given is None else given)
    known, unseen = (np.where(part, cases.values, np.nan) for part in (seen, ~seen))
    rows = alerted(method, known) | schema.critical(unseen).any(axis=1)
    texts: list[str | None] = [None] * len(cases)
    for row in np.flatnonzero(rows):
        others = critical_alerts(schema, unseen[row], " (not ordered by the policy)")
        texts[row] = " ".join(one.text for one in alerts_of(method, known[row]) + others)
    if schema.has_critical_limits and not schema.numbers:
        # Whoever reads only `decision` must neither clear such a case nor lose a flagged one.
        if schema.is_binary:
            rows &= method.decide(trace.probabilities[:, -1]) != schema.positive_class
        results = results.with_columns(decision=pl.when(pl.Series(~rows)).then("decision"))
    return results.with_columns(pl.Series("alerts", texts, dtype=pl.String))


def _results(method: SavedMethod, trace: Trace) -> pl.DataFrame:
    schema, probabilities = method.schema, trace.probabilities[:, -1]
    names = pl.Series([*(feature.name for feature in schema.features), None])  # STOP is the last
    order = trace.padded(trace.order.shape[1] + 1).order  # never empty
    bought = names.gather(order.ravel() % len(names)).reshape(order.shape).arr.to_list()
    purchases = {"spent": trace.spent[:, -1], "features": bought.list.drop_nulls()}
    if method.intervals:
        low, high = method.intervals.of(probabilities)
        return pl.DataFrame(
            {"prediction": method.decide(probabilities), "low": low, "high": high} | purchases
        )
    return pl.DataFrame(
        {
            "decision": pl.Series(schema.classes, strict=False)[method.decide(probabilities)],
            **purchases,
            **{f"probability_{c}": probabilities[:, i] for i, c in enumerate(schema.classes)},
        }
    )
