"""`afa.fit`: the pipeline's steps on one table, in memory."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import polars as pl

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError, needs_full_install
from afa.core.layouts import ColumnKind
from afa.core.schema import Label
from afa.core.sections import with_overrides
from afa.core.tasks import TaskName
from afa.models.tables.filling import with_gaps_filled
from afa.policy import Policy, as_private_as
from afa.reading.files.sources import TableSource
from afa.reading.spec import Empty, TableKeys
from afa.reading.table_dataset import dataset_from_table
from afa.settings import Settings


def fit(
    table: TableSource,
    label: str,
    *,
    prices: TableSource | Mapping[str, float] | None = None,
    budget: float | None = None,
    mean_budget: float | None = None,
    penalties: TableSource | None = None,
    encoding: str | None = None,
    ignore: Iterable[str] | None = None,
    allow: Iterable[str] | None = None,
    group: str | None = None,
    split_by: str | None = None,
    compare: Iterable[str] | None = None,
    by: Iterable[str] | None = None,
    columns: Mapping[str, ColumnKind] | None = None,
    missing: Iterable[str | float] | None = None,
    empty: Empty | None = None,
    positive: Label | None = None,
    sensitivity: float | None = None,
    rounds: int | None = None,
    task: TaskName | None = None,
    error_price: float | None = None,
    width: float | None = None,
    results: TableSource | None = None,
    start: str | None = None,
    at: Iterable[str | float] | str | float | None = None,
    window: str | float | None = None,
    headings: Mapping[str, str] | None = None,
    method: Any = None,
    estimator: Any = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Policy:
    """Train every method, and return the one that held-out rows choose.

    `table`, `results`, `prices` and `penalties` are paths or data frames. `params` holds
    sections of `params.yaml`, such as `{"refine": {"enabled": False}}`. If `verbose`, how each
    column was read and the progress go to stderr. No rows are set aside for testing: the
    policy learns from all of them.

    `method` is the one to return in any case: a name, or the user's own object. With a list of
    names, the choice is among those and the lists. `estimator` is a scikit-learn model, which then
    makes every prediction.
    """
    keys = {k: v for k, v in locals().items() if k in TableKeys.model_fields and v is not None}
    if not isinstance(seed, Integral) or not 0 <= seed < 2**31:
        raise InputError(f"seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}")
    settings = with_overrides(Settings, Settings().model_dump(), params or {}, "params")
    if isinstance(prices, Mapping):
        amounts = pl.Series(list(prices.values()), strict=False)
        prices = pl.DataFrame({"column": [str(name) for name in prices], "price": amounts})
    dataset, notes = dataset_from_table(
        table,
        label,
        results=results,
        prices=prices,
        penalties=penalties,
        seed=int(seed),
        tested=False,
        **keys,
    )
    for note in notes:
        if verbose:
            print(note, file=sys.stderr)
        elif note.startswith("Warning"):
            warnings.warn(note, stacklevel=2)
    with needs_full_install("Training"):
        from afa.in_memory import train_policy

        policy = train_policy(
            with_gaps_filled(without_test(dataset), int(seed)),
            settings,
            int(seed),
            method=method,
            estimator=estimator,
            verbose=verbose,
        )
    return as_private_as(policy, [table, results, prices, penalties])


def without_test(dataset: Dataset) -> Dataset:
    return replace(dataset, train=Cases.join([dataset.train, dataset.test]), test=dataset.test[:0])
