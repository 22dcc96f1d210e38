"""Noticing a run whose worker was killed, which Prefect leaves Running.

A worker counts up in a label of each of its runs. Prefect's own heartbeats are events, 30 s or
more apart, that only an automation on the server can act on.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from uuid import UUID

from httpx import HTTPError
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from flows.cluster.flow_runs import cancel_cells

LABEL = "afa.beat"
HEARTBEAT_SECONDS = 5
CELL_TIMEOUT_SECONDS = 30
SWEEP_TIMEOUT_SECONDS = 120  # longer, as a cell can be handed out again and a sweep cannot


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
