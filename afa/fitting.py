"""`afa.fit`: the pipeline's steps on one table, in memory."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

from afa.core.columns import ColumnKind
from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError, needs_full_install
from afa.core.overrides import with_overrides
from afa.core.schema import Label
from afa.policy import Policy
from afa.reading.tables.building import dataset_from_table
from afa.reading.tables.sources import TableSource
from afa.settings import Settings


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
    missing: Iterable[str | float] | None = None,
    positive: Label | None = None,
    sensitivity: float | None = None,
    rounds: int | None = None,
    seed: int = 0,
    params: Mapping[str, Any] | None = None,
    verbose: bool = True,
) -> Policy:
    """Train every method, and return the one that held-out rows choose.

    `table`, `prices` and `penalties` are paths, or polars or pandas data frames. `params` holds
    sections of `params.yaml`, such as `{"refine": {"enabled": False}}`. If `verbose`, how each
    column was read and the progress go to stderr. No rows are set aside for testing: the
    policy learns from all of them.
    """
    if not isinstance(seed, Integral) or not 0 <= seed < 2**31:
        raise InputError(f"seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}")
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
        missing=missing,
        positive=positive,
        sensitivity=sensitivity,
        rounds=rounds,
        seed=int(seed),
    )
    for note in notes:
        if verbose:
            print(note, file=sys.stderr)
        elif note.startswith("Warning"):
            warnings.warn(note, stacklevel=2)
    with needs_full_install("Training"):
        return _train(without_test(dataset), settings, int(seed), verbose)


def without_test(dataset: Dataset) -> Dataset:
    return replace(dataset, train=Cases.join([dataset.train, dataset.test]), test=dataset.test[:0])


def _train(dataset: Dataset, settings: Settings, seed: int, verbose: bool) -> Policy:
    import torch

    from afa.evaluation.choice import choose
    from afa.graph import run_steps, steps
    from afa.methods.spec import LAST_STAGE
    from afa.models.training import Run, choose_device
    from afa.protocol.distilling import with_protocol

    run = Run(seed, choose_device(settings.device), progress=verbose)
    # Training seeds torch; the caller's random numbers go on as they would have.
    with torch.random.fork_rng(devices=[run.device] if run.device.type == "cuda" else []):
        results = run_steps(dataset, settings, run, [s for s in steps() if s.stage != LAST_STAGE])
        choice = choose(dataset, results, settings.evaluate, seed)
        if verbose and choice.aim.name == "score":
            limits = choice.limits(choice.chosen)
            advice = f"start(budget={limits.budget:.15g}, confidence={limits.stop})"
            print(f"Chose {choice.chosen}; {advice} keeps its quality for least.", file=sys.stderr)
        return Policy(with_protocol(choice.to_save(), dataset), choice.chosen)
