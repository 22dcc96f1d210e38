"""`afa worker`: train the cells of sweeps, one at a time."""

import argparse
from pathlib import Path

from afa.core.errors import InputError
from flows.runner.environment import DEFAULT_POOL, join_server, require_plain_name, set_up_prefect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", metavar="DIR", nargs="?", type=Path, default=Path(), help="for its cache")
    add("--pool", default=DEFAULT_POOL, help="as given to `afa schedule` (default: %(default)s)")
    add("--cores", metavar="N", type=int, help="default: this host's, divided among its workers")


def run(arguments: argparse.Namespace) -> None:
    require_plain_name("--pool", arguments.pool)
    if arguments.cores is not None and arguments.cores < 1:
        raise InputError(f"--cores {arguments.cores}: a worker needs at least 1")
    folder = arguments.directory.resolve()
    set_up_prefect(folder)
    join_server()

    from flows.cluster.workers import CellWorker, work

    work(CellWorker(arguments.pool, folder, arguments.cores))
