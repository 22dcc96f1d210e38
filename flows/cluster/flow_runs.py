"""Reading and ending flow runs on the server."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled, Cancelling

IDS_PER_QUERY = 200  # each is a variable in the server's SQL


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
