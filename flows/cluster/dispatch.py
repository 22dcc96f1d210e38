"""Handing cells to a work pool, and handing them out again when their worker dies."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun, WorkerStatus
from prefect.deployments import run_deployment
from prefect.states import Cancelled, Cancelling, Crashed, State

# A killed worker's run stays Running, so workers count up in a label to show that they live.
BEAT_LABEL = "afa.beat"
BEAT_SECONDS = 3
SILENT_SECONDS = 30
POLL_SECONDS = 1
ATTEMPTS = 3
RUNS_PER_QUERY = 200  # the server's limit


@dataclass
class _Attempt:
    name: str
    number: int
    last_sign: object = None
    seen_at: float = field(default_factory=time.monotonic)

    def is_silent(self, run: FlowRun, state: State[Any]) -> bool:
        """By this machine's clock alone, as the others' may be off."""
        sign = (state.name, run.labels.get(BEAT_LABEL))
        if sign != self.last_sign or state.is_scheduled():
            self.last_sign, self.seen_at = sign, time.monotonic()
        return time.monotonic() - self.seen_at > SILENT_SECONDS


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
        workers = client.read_workers_for_work_pool(pool)
        if not any(worker.status == WorkerStatus.ONLINE for worker in workers):
            log.warning("Waiting for a worker: start `afa worker --pool %s`", pool)
        try:
            for name in cells:
                submit(name, 1)
            while attempts:
                time.sleep(POLL_SECONDS)
                for run_id, state in _ended(client, attempts):
                    attempt = attempts.pop(run_id)
                    if state.is_crashed() and attempt.number < ATTEMPTS:
                        log.warning("%s: %s. Handing it out again", attempt.name, state.message)
                        submit(attempt.name, attempt.number + 1)
                    else:
                        yield attempt.name, state
        finally:
            with suppress(HTTPError):
                _cancel(client, list(attempts))


def _ended(
    client: SyncPrefectClient, attempts: dict[UUID, _Attempt]
) -> list[tuple[UUID, State[Any]]]:
    try:
        deleted: State[Any] = Cancelled(message="its flow run was deleted")
        states = dict.fromkeys(attempts, deleted)
        for run, state in _read(client, list(attempts)):
            if not state.is_final() and attempts[run.id].is_silent(run, state):
                end = Cancelled if state.is_cancelling() else Crashed
                state = end(message="its worker stopped answering")
                client.set_flow_run_state(run.id, state, force=True)
            states[run.id] = state
    except HTTPError:  # the workers cannot reach the server either, so their silence means nothing
        for attempt in attempts.values():
            attempt.last_sign = None
        return []
    return [(run_id, state) for run_id, state in states.items() if state.is_final()]


def _cancel(client: SyncPrefectClient, ids: list[UUID]) -> None:
    for run, state in _read(client, ids):
        if not state.is_final():
            end = Cancelled if state.is_scheduled() else Cancelling
            client.set_flow_run_state(run.id, end(message="its sweep has ended"))


def _read(client: SyncPrefectClient, ids: list[UUID]) -> Iterator[tuple[FlowRun, State[Any]]]:
    for start in range(0, len(ids), RUNS_PER_QUERY):
        chosen = FlowRunFilter(id=FlowRunFilterId(any_=ids[start : start + RUNS_PER_QUERY]))
        runs = client.read_flow_runs(flow_run_filter=chosen)
        yield from ((run, run.state) for run in runs if run.state)
