"""The flow that spreads a matrix over workers, and gathers their results.

Only this flow writes to MLflow, so workers need no access to it and never race for `champion`.
"""

import os
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import State

from afa.core.privacy import withheld
from flows.cell import code_digest
from flows.cluster.remote import add_data, add_params, default_remote, fetch_data, outbox
from flows.cluster.workers import dispatch
from flows.runner.environment import DEFAULT_POOL, POOL
from flows.runner.run_workspace import (
    Axis,
    Document,
    Remote,
    current_home,
    file_entries,
    narrowed,
    run_folder,
    variants,
)
from flows.runner.stages import (
    CELL_COLUMNS,
    Dvc,
    Row,
    publish_results,
    run_graph,
    without_tracebacks,
)
from pipeline.workspace.creation import keep_workspace_private
from pipeline.workspace.params import Seed, validate_params
from pipeline.workspace.running import cache_folder


@dataclass(frozen=True)
class _SweepCell:
    variant: str
    dataset: str
    seed: int

    def __str__(self) -> str:
        return _named(f"{self.dataset} seed {self.seed}", self.variant)


@flow
@without_tracebacks
def sweep(
    datasets: tuple[str, ...] = (),
    seeds: tuple[Seed, ...] = (),
    vary: tuple[Axis, ...] = (),
    overrides: tuple[str, ...] = (),
) -> State[Any]:
    """Train every combination of data sets, seeds and values on the workers.

    Args:
        datasets: Names from params.yaml, or presets. Empty for all in params.yaml.
        seeds: Empty for those in params.yaml.
        vary: Parameters, each with the values to try.
        overrides: For every cell, each as in stage2.tables.epochs=40
    """
    home = current_home()
    documents = variants(home, datasets, seeds, vary, overrides)
    # Variant by variant, so that a later one finds the stages that it shares on the remote.
    cells = [
        _SweepCell(variant, dataset, seed)
        for variant, document in documents.items()
        for seed in validate_params(document).seeds
        for dataset in document["datasets"]
    ]
    # A cache is laid out like a remote, and will do for the workers that can see this folder.
    remote = default_remote(home.root, str(cache_folder(home.root)))
    requests = _requests(home.root, remote, documents, cells)

    by_name = {str(cell): cell for cell in cells}
    waiting = Counter(cell.variant for cell in cells)
    rows = {cell: Row(cell.dataset, cell.seed) for cell in cells}
    failed: dict[str, str] = {}
    folders: dict[str, Path] = {}
    with closing(dispatch(os.environ.get(POOL, DEFAULT_POOL), requests)) as ended:
        for name, state in ended:
            if not state.is_completed():
                failed[name] = state.message or str(state.name)
            variant = by_name[name].variant
            waiting[variant] -= 1
            lost = {c.dataset for c in cells if c.variant == variant and str(c) in failed}
            kept = [dataset for dataset in documents[variant]["datasets"] if dataset not in lost]
            if waiting[variant] or not kept:
                continue
            with run_folder(
                home.root, "sweep", datasets, seeds, overrides, variant, remote=remote
            ) as root:
                # In this run of the whole graph, DVC finds every cell's stages on the remote.
                document = narrowed(documents[variant], kept)
                fetch_data(Dvc(root, remote["url"]), document)
                found, reasons = run_graph(Dvc.for_stages(root, remote["url"]), document)
            rows |= {_SweepCell(variant, row.dataset, row.seed): row for row in found}
            failed |= {_named(stage, variant): why for stage, why in reasons.items()}
            folders[_named("Report and policies", variant)] = root
    table = [[cell.variant, *row.columns()] for cell, row in rows.items()]
    return publish_results("sweep", ("Values", *CELL_COLUMNS), table, folders, failed)


def _requests(
    home: Path, remote: Remote, documents: dict[str, Document], cells: list[_SweepCell]
) -> dict[str, dict[str, Any]]:
    """The parameters of each cell's flow run, by its name. A bad remote fails here, at once."""
    given = [entry[key] for d in documents.values() for _, entry, key in file_entries(d)]
    inputs = [home / Path(file).expanduser() for file in given]
    keep_workspace_private(home, inputs)
    with outbox(home, remote) as dvc:
        add_data(dvc, home, list(documents.values()))
        own = [narrowed(documents[c.variant], [c.dataset]) | {"seeds": [c.seed]} for c in cells]
        needs = add_params(dvc, own)
    shared = {"remote_url": remote["url"], "code": code_digest(), "withheld": withheld(inputs)}
    return {str(cell): {"files": files, **shared} for cell, files in zip(cells, needs, strict=True)}


def _named(what: str, variant: str) -> str:
    return f"{what}, {variant}" if variant else what
