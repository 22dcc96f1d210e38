"""Handing cells to a work pool, and handing them out again when their worker dies.

Prefect leaves the run of a killed worker Running, so a worker counts up in a label of each of its
runs. Prefect's own heartbeats are events, 30 s or more apart, that only an automation can act on.
"""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkerFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled, Cancelling, Crashed, State

ATTEMPTS = 3
LABEL = "afa.beat"
HEARTBEAT_SECONDS = 5
CELL_TIMEOUT_SECONDS = 30
SWEEP_TIMEOUT_SECONDS = 120  # longer, as a cell can be handed out again and a sweep cannot
IDS_PER_QUERY = 200  # each is a variable in the server's SQL


@dataclass
class Monitor:
    """Of one run. It goes by this machine's clock alone, as the others' may be off."""

    timeout: float
    last_seen: object = None
    changed_at: float = field(default_factory=time.monotonic)

    def is_silent(self, run: FlowRun) -> bool:
        seen = (run.state_name, run.labels.get(LABEL))
        if seen != self.last_seen or (run.state and run.state.is_scheduled()):
            self.last_seen, self.changed_at = seen, time.monotonic()
        return time.monotonic() - self.changed_at > self.timeout

    def reset(self) -> None:
        """After the server was out of reach, when silence means nothing."""
        self.last_seen = None


@dataclass
class _Attempt:
    name: str
    number: int
    monitor: Monitor = field(default_factory=lambda: Monitor(CELL_TIMEOUT_SECONDS))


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
        for run in read_by_id(client, list(attempts)):
            state = cast(State[Any], run.state)
            if not state.is_final() and attempts[run.id].monitor.is_silent(run):
                end = Cancelled if state.is_cancelling() else Crashed
                state = end(message="its worker stopped answering")
                client.set_flow_run_state(run.id, state, force=True)
            states[run.id] = state
    except HTTPError:  # the workers cannot reach the server either, so their silence means nothing
        for attempt in attempts.values():
            attempt.monitor.reset()
        return []
    return [(run_id, state) for run_id, state in states.items() if state.is_final()]


class SweepMonitor:
    """Cancels a sweep's cells once it is gone. It outlasts a cell, which may be a short one."""

    def __init__(self, timeout: float = SWEEP_TIMEOUT_SECONDS) -> None:
        self.timeout = timeout
        self.monitors: dict[UUID, Monitor] = {}

    def check(self, client: SyncPrefectClient, cell: FlowRun) -> None:
        if cell.parent_task_run_id is None:
            return
        try:
            sweep_id = client.read_task_run(cell.parent_task_run_id).flow_run_id
            assert sweep_id
            sweep = client.read_flow_run(sweep_id)
        except HTTPError:
            self.monitors.clear()
            raise
        monitor = self.monitors.setdefault(sweep.id, Monitor(self.timeout))
        if (sweep.state and sweep.state.is_final()) or monitor.is_silent(sweep):
            cancel_cells(client, sweep.id)


@contextmanager
def heartbeats(
    run: FlowRun, check: Callable[[SyncPrefectClient, FlowRun], None] | None = None
) -> Iterator[None]:
    """Sends them for as long as the block lasts, and calls `check` with each."""
    ended = threading.Event()

    def send() -> None:
        with get_client(sync_client=True) as client:
            for number in count():
                if check:
                    with suppress(HTTPError, ObjectNotFound):
                        check(client, run)
                with suppress(HTTPError, ObjectNotFound):
                    client.update_flow_run_labels(run.id, {LABEL: number})
                if ended.wait(HEARTBEAT_SECONDS):
                    return

    threading.Thread(target=send, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def read_runs(client: SyncPrefectClient, pool: str | None = None, **criteria: Any) -> list[FlowRun]:
    """All that meet the criteria of a `FlowRunFilter`. Each server sets the size of its pages."""
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(criteria),
        work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [pool]}})
        if pool
        else None,
        sort=FlowRunSort.ID_DESC,
        offset=len(runs),
    ):
        runs += page
    return runs


def read_by_id(client: SyncPrefectClient, ids: Sequence[UUID]) -> list[FlowRun]:
    batches = (ids[start : start + IDS_PER_QUERY] for start in range(0, len(ids), IDS_PER_QUERY))
    return [run for batch in batches for run in read_runs(client, id={"any_": batch})]


def cancel_cells(client: SyncPrefectClient, sweep: UUID) -> None:
    """Those that have not ended, since nobody would gather their results."""
    for cell in read_runs(client, parent_flow_run_id={"any_": [sweep]}):
        if cell.state and not cell.state.is_final() and not cell.state.is_cancelling():
            end = Cancelled if cell.state.is_scheduled() else Cancelling
            client.set_flow_run_state(cell.id, end(message="its sweep has ended"))
