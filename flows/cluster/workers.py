"""Handing cells to a work pool, and the workers that run flows in a folder of their machine.

Prefect leaves the run of a killed worker Running, so a worker counts up in a label of each of its
runs. Prefect's own heartbeats are events, 30 s or more apart, that only an automation can act on.
"""

import asyncio
import os
import shlex
import signal
import socket
import tempfile
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, cast
from uuid import UUID

import anyio
from anyio.abc import TaskStatus
from filelock import FileLock, Timeout
from httpx import HTTPError
from joblib import cpu_count
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkerFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Cancelled, Cancelling, Crashed, State
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker, ProcessWorkerResult

from flows.runner.environment import FOLDER, PREFECT_HOME
from pipeline.system.processes import child_command

ATTEMPTS = 3
LABEL = "afa.beat"
HEARTBEAT_SECONDS = 5
RESEND_SECONDS = 1
CELL_TIMEOUT_SECONDS = 30
SWEEP_TIMEOUT_SECONDS = 120  # longer, as a cell can be handed out again and a sweep cannot
RUNS_AT_ONCE = 4  # of a workspace's own flows; after an outage, every missed run is due
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


@dataclass
class Watchdog:
    """Of one run. It goes by this machine's clock alone, as the others' may be off."""

    timeout: float
    last_seen: object = None
    changed_at: float = field(default_factory=time.monotonic)

    def is_silent(self, run: FlowRun) -> bool:
        seen = (run.state_name, run.labels.get(LABEL))
        if seen != self.last_seen or (run.state and run.state.is_scheduled()):
            self.last_seen, self.changed_at = seen, time.monotonic()
        return time.monotonic() - self.changed_at > self.timeout


@dataclass
class _Attempt:
    name: str
    number: int
    watchdog: Watchdog = field(default_factory=lambda: Watchdog(CELL_TIMEOUT_SECONDS))


def dispatch(
    pool: str, cells: Mapping[str, dict[str, Any]]
) -> Generator[tuple[str, State[Any]], None, None]:
    """`cells` holds parameters by name. Yields each name and final state, as the cells end.

    Closing it early cancels the others.
    """
    attempts: dict[UUID, _Attempt] = {}
    log = get_run_logger()

    def submit(name: str, number: int) -> None:
        run = run_deployment(f"cell/{pool}", parameters=cells[name], flow_run_name=name, timeout=0)
        attempts[cast(FlowRun, run).id] = _Attempt(name, number)

    with get_client(sync_client=True) as client:
        online = WorkerFilter.model_validate({"status": {"any_": ["ONLINE"]}})
        if not client.read_workers_for_work_pool(pool, online):
            log.warning("Waiting for a worker: start `afa worker --pool %s`", pool)
        try:
            for name in cells:
                submit(name, 1)
            while attempts:
                time.sleep(HEARTBEAT_SECONDS)
                for run_id, state in _ended(client, attempts):
                    attempt = attempts.pop(run_id)
                    if state.is_crashed() and attempt.number < ATTEMPTS:
                        log.warning("%s: %s. Handing it out again", attempt.name, state.message)
                        submit(attempt.name, attempt.number + 1)
                    else:
                        yield attempt.name, state
        finally:
            with suppress(HTTPError):
                cancel_cells(client, UUID(flow_run.id))


def _ended(
    client: SyncPrefectClient, attempts: dict[UUID, _Attempt]
) -> list[tuple[UUID, State[Any]]]:
    try:
        deleted: State[Any] = Cancelled(message="its flow run was deleted")
        states = dict.fromkeys(attempts, deleted)
        cells = read_runs(client, parent_flow_run_id={"any_": [flow_run.id]})
        for run in (cell for cell in cells if cell.id in attempts):
            state = cast(State[Any], run.state)
            if not state.is_final() and attempts[run.id].watchdog.is_silent(run):
                end = Cancelled if state.is_cancelling() else Crashed
                state = end(message="its worker stopped answering")
                client.set_flow_run_state(run.id, state, force=True)
            states[run.id] = state
    except HTTPError:  # the workers cannot reach the server either, so their silence means nothing
        for attempt in attempts.values():
            attempt.watchdog.last_seen = None
        return []
    return [(run_id, state) for run_id, state in states.items() if state.is_final()]


class SweepWatchdog:
    """Cancels a sweep's cells once it is gone. It outlasts a cell, which may be a short one."""

    def __init__(self, timeout: float = SWEEP_TIMEOUT_SECONDS) -> None:
        self.timeout = timeout
        self.watchdogs: dict[UUID, Watchdog] = {}

    def check(self, client: SyncPrefectClient, cell: FlowRun) -> None:
        if cell.parent_task_run_id is None:
            return
        try:
            sweep_id = client.read_task_run(cell.parent_task_run_id).flow_run_id
            assert sweep_id
            sweep = client.read_flow_run(sweep_id)
        except HTTPError:
            self.watchdogs.clear()
            raise
        watchdog = self.watchdogs.setdefault(sweep.id, Watchdog(self.timeout))
        if (sweep.state and sweep.state.is_final()) or watchdog.is_silent(sweep):
            cancel_cells(client, sweep.id)


@contextmanager
def heartbeats(
    run: FlowRun, check: Callable[[SyncPrefectClient, FlowRun], None] | None = None
) -> Iterator[None]:
    """Sends them for as long as the block lasts, and calls `check` with each."""
    ended = threading.Event()

    def send() -> None:
        # A busy server often answers 503. The client's own pauses between retries double, and
        # would soon outlast the watchdog.
        no_retries = temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0})
        with get_client(sync_client=True) as client, no_retries:
            for number in count():
                pause = RESEND_SECONDS
                if check:
                    with suppress(HTTPError, ObjectNotFound):
                        check(client, run)
                with suppress(HTTPError, ObjectNotFound):
                    client.update_flow_run_labels(run.id, {LABEL: number})
                    pause = HEARTBEAT_SECONDS
                if ended.wait(pause):
                    return

    threading.Thread(target=send, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def read_runs(client: SyncPrefectClient, pool: str | None = None, **criteria: Any) -> list[FlowRun]:
    """All that meet the criteria of a `FlowRunFilter`. Each server sets the size of its pages."""
    in_pool = WorkPoolFilter.model_validate({"name": {"any_": [pool]}}) if pool else None
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(criteria),
        work_pool_filter=in_pool,
        sort=FlowRunSort.ID_DESC,
        offset=len(runs),
    ):
        runs += page
    return runs


def cancel_cells(client: SyncPrefectClient, sweep: UUID) -> None:
    """Those that have not ended, since nobody would gather their results."""
    for cell in read_runs(client, parent_flow_run_id={"any_": [sweep]}):
        if cell.state and not cell.state.is_final() and not cell.state.is_cancelling():
            end = Cancelled if cell.state.is_scheduled() else Cancelling
            client.set_flow_run_state(cell.id, end(message="its sweep has ended"))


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
        self.sweeps = SweepWatchdog()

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
