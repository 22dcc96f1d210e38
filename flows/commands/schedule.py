"""`afa schedule`: serve a workspace's deployments, with Prefect's and MLflow's pages."""

import argparse
from pathlib import Path

from afa.core.errors import InputError
from flows.runner.environment import (
    DEFAULT_POOL,
    DEFAULT_PORT,
    MLFLOW_ADDRESS,
    POOL,
    prefect_server,
    require_plain_name,
    set_up_prefect,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", metavar="DIR", nargs="?", type=Path, default=Path())
    add(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        help="Prefect's, on 127.0.0.1; MLflow takes the next (default: %(default)s)",
    )
    add("--name", help="of the deployments (default: the folder's)")
    add("--pool", default=DEFAULT_POOL, help="the work pool for sweeps (default: %(default)s)")
    add("--no-worker", action="store_true", help="leave the cells of sweeps to `afa worker`")


def run(arguments: argparse.Namespace) -> None:
    from pipeline.system.failures import naming_full_disk
    from pipeline.system.outputs import in_turn
    from pipeline.tracking.server import mlflow_pages
    from pipeline.workspace.workspace import Workspace

    def refuse() -> None:
        raise InputError(f"`afa schedule` is already running for {home.root}")

    home = Workspace(arguments.directory)
    require_plain_name("--pool", arguments.pool)
    if arguments.name is not None:
        require_plain_name("--name", arguments.name)
    set_up_prefect(home.root)
    with (
        naming_full_disk(home.root),
        in_turn(home.state / "schedule.lock", refuse),
        prefect_server(home.root, arguments.port) as pages,
        mlflow_pages(home, arguments.port + 1) as (mlflow, _),
    ):
        # Only now: Prefect reads its settings when it is imported.
        from flows.cluster.workers import CellWorker, HomeWorker, work
        from flows.deployments import deploy

        own_pool = deploy(home, arguments.name, arguments.pool)
        variables = {MLFLOW_ADDRESS: mlflow, POOL: arguments.pool}
        cell_workers = [] if arguments.no_worker else [CellWorker(arguments.pool, home.root)]
        print(f"MLflow:  {mlflow}\nPrefect: {pages}  (Ctrl-C stops it)", flush=True)
        work(HomeWorker(own_pool, home.root, variables), *cell_workers)
