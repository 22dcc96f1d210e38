"""`afa.fit`: the pipeline's steps on one table, in memory."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import torch

from afa.all_settings import Settings
from afa.core.columns import ColumnKind
from afa.core.errors import InputError
from afa.core.overrides import with_overrides
from afa.evaluation.choice import choose
from afa.evaluation.comparison import finish_all
from afa.models.training import Run, choose_device
from afa.reading.tables.building import dataset_from_table
from afa.reading.tables.sources import TableSource
from afa.running.case import Policy
from afa.workflow import train_methods


def fit(
    table: TableSource,
    label: str,
    *,
    prices: TableSource | None = None,
    budget: float | None = None,
    penalties: TableSource | None = None,
    ignore: Iterable[str] | None = None,
    group: str | None = None,
    columns: Mapping[str, ColumnKind] | None = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Policy:
    """Train every method, and return the one that wins on validation rows.

    `table`, `prices` and `penalties` are paths, or polars or pandas data frames. `params` holds
    sections of `params.yaml`, such as `{"refine": {"enabled": False}}`. If `verbose`, how each
    column was read and the progress go to stderr. Rows are split as in the pipeline; test rows
    are left unused.
    """
    if not isinstance(seed, Integral) or not 0 <= seed < 2**31:
        raise InputError(f"seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}")
    seed = int(seed)
    settings = with_overrides(Settings, Settings().model_dump(), params or {}, "params")
    dataset, notes = dataset_from_table(
        table,
        label,
        prices=prices,
        penalties=penalties,
        budget=budget,
        ignore=() if ignore is None else ignore,
        group=group,
        columns=columns,
        seed=seed,
    )
    for note in notes:
        if verbose:
            print(note, file=sys.stderr)
        elif note.startswith("Warning"):
            warnings.warn(note, stacklevel=2)
    # Training seeds torch; the caller's random numbers go on as they would have.
    with torch.random.fork_rng(devices=[]):
        run = Run(seed, choose_device(settings.device), progress=verbose)
        methods = finish_all(dataset, train_methods(dataset, settings, run).methods, seed)
    name, method = choose(dataset, methods, settings.evaluate)
    return Policy(method, name)
