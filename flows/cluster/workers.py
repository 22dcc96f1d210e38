"""Prefect's process workers, set to run afa's flows in a folder of this machine, on its cores."""

import asyncio
import os
import shlex
import signal
import socket
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskStatus
from filelock import FileLock, Timeout
from httpx import HTTPError
from joblib import cpu_count
from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker, ProcessWorkerResult

from flows.cluster.dispatch import SweepMonitor, cancel_cells, heartbeats
from flows.runner.environment import FOLDER, PREFECT_HOME
from pipeline.system.processes import child_command

RUNS_AT_ONCE = 4  # of a workspace's own flows; after an outage, every missed run is due
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


class _FolderWorker(ProcessWorker):
    def __init__(self, pool: str, folder: Path, limit: int) -> None:
        name = f"{socket.gethostname()}-{os.getpid()}"
        super().__init__(pool, name=name, limit=limit, prefetch_seconds=0)
        self.folder = folder

    @classmethod
    def __dispatch_key__(cls) -> str:
        return cls.__name__  # else it would replace Prefect's own `process` type

    async def run(
        self,
        flow_run: FlowRun,
        configuration: ProcessJobConfiguration,
        task_status: TaskStatus[int] | None = None,
    ) -> ProcessWorkerResult:
        with self.during(flow_run) as variables:
            # The pool is shared among machines, so it cannot say where this one keeps things.
            here = ProcessJobConfiguration(
                command=shlex.join(child_command("prefect.engine")),
                # Prefect imports from here, so among a user's files a flows.py would win.
                working_dir=self.folder / PREFECT_HOME,
                env=configuration.env | variables | {FOLDER: str(self.folder)},
            )
            here.prepare_for_flow_run(flow_run)
            return await super().run(flow_run, here, task_status)

    @abstractmethod
    def during(self, flow_run: FlowRun) -> AbstractContextManager[dict[str, str]]:
        """Lasts as long as the run, and gives the variables to add to its environment."""

    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        try:
            return await super().get_and_submit_flow_runs()
        except HTTPError as error:  # else Prefect gives up after a dozen polls
            print(f"Cannot reach the Prefect server ({error!r}); trying again", flush=True)
            return []


class HomeWorker(_FolderWorker):
    """Runs the flows that read the user's workspace."""

    def __init__(self, pool: str, folder: Path, variables: dict[str, str]) -> None:
        super().__init__(pool, folder, RUNS_AT_ONCE)
        self.variables = variables

    @contextmanager
    def during(self, flow_run: FlowRun) -> Iterator[dict[str, str]]:
        with heartbeats(flow_run):
            yield self.variables
        with suppress(HTTPError), get_client(sync_client=True) as client:
            cancel_cells(client, flow_run.id)  # a sweep that was killed could not


class CellWorker(_FolderWorker):
    """Runs one cell of a sweep at a time, on its share of the cores."""

    def __init__(self, pool: str, folder: Path, cores: int | None = None) -> None:
        super().__init__(pool, folder, limit=1)
        self.cores = cores
        self.sweeps = SweepMonitor()

    async def start(self, *arguments: Any, **options: Any) -> None:
        with counted_as_worker():
            await super().start(*arguments, **options)

    @contextmanager
    def during(self, flow_run: FlowRun) -> Iterator[dict[str, str]]:
        cores = self.cores or share_of_cores()
        self.get_flow_run_logger(flow_run).info("In %s, on %d core(s)", self.folder, cores)
        with heartbeats(flow_run, self.sweeps.check):
            yield dict.fromkeys(THREAD_LIMITS, str(cores))


def work(*workers: _FolderWorker) -> None:
    """Until Ctrl-C or SIGTERM, which end the runs in progress too."""

    async def together() -> None:
        async with anyio.create_task_group() as group:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, group.cancel_scope.cancel)
            for worker in workers:
                group.start_soon(worker.start)

    asyncio.run(together())


@contextmanager
def counted_as_worker() -> Iterator[None]:
    """Each worker on a host holds a lock, which the system releases however its holder ends."""
    for number in count():
        with suppress(Timeout):
            held = FileLock(_lock_folder() / f"{number}.lock").acquire(blocking=False)
            break
    with held:
        yield


def share_of_cores() -> int:
    with FileLock(_lock_folder() / "counting"):  # testing a free lock takes it for a moment
        workers = sum(map(_is_taken, _lock_folder().glob("*.lock")))
    return max(1, cpu_count() // max(1, workers))


def _is_taken(path: Path) -> bool:
    with suppress(Timeout), FileLock(path, blocking=False):
        return False
    return True


def _lock_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"afa-workers-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
