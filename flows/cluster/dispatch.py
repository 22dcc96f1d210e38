"""Handing cells to a work pool, and handing them out again when their worker dies."""

import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import WorkerFilter
from prefect.client.schemas.objects import FlowRun
from prefect.deployments import run_deployment
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed, State

from flows.cluster.flow_runs import cancel_cells, read_by_id
from flows.cluster.heartbeat import CELL_TIMEOUT_SECONDS, HEARTBEAT_SECONDS, Monitor

ATTEMPTS = 3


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
