"""Registering the flows with the server."""

import re
import socket
from contextlib import suppress
from typing import Any

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from afa.core.errors import InputError
from flows.budgeted import budgeted
from flows.cell import cell
from flows.cluster.workers import cancel_cells, read_runs
from flows.monitor import monitor
from flows.runner.environment import PREFECT_HOME
from flows.sweep import sweep
from flows.train import train
from pipeline.system.outputs import write_whole
from pipeline.workspace.workspace import Workspace

SET_BY_USERS = (
    "schedules",
    "paused",
    "parameters",
    "tags",
    "job_variables",
    "concurrency_limit",
    "concurrency_options",
)


def deploy(home: Workspace, name: str | None, cell_pool: str) -> str:
    """Returns the pool for the flows that must run beside the workspace."""
    owner = f"Runs in {home.root} on {socket.gethostname()}."
    memo = home.root / PREFECT_HOME / "owner"  # lets a moved workspace keep its deployments
    own_name = name or re.sub(r"[^\w-]+", "-", home.root.name).strip("-") or "workspace"
    own_pool = f"home-{own_name}"
    with get_client(sync_client=True) as client:
        if name is None:
            _require_unclaimed(
                client, own_name, [owner, memo.read_text("utf-8") if memo.exists() else ""]
            )
        for pool in (own_pool, cell_pool):
            _create_pool(client, pool)
        _end_orphans(client, own_pool)
    _apply(cell, cell_pool, cell_pool, "Started by sweeps.")
    for flow in (train, sweep, budgeted, monitor):
        _apply(flow, own_name, own_pool, owner)
    write_whole(memo, owner)
    return own_pool


def _create_pool(client: SyncPrefectClient, name: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=name, type=ProcessWorker.type, base_job_template=template)
        )


def _apply(flow: Flow[..., Any], name: str, pool: str, remark: str) -> None:
    summary = (flow.description or "").partition("\n")[0]
    deployment = RunnerDeployment.from_flow(
        flow,
        name,
        description=f"{summary}\n\n{remark}",
        work_pool_name=pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment.model_fields_set.difference_update(SET_BY_USERS)  # so an update leaves them alone
    deployment.apply()


def _require_unclaimed(client: SyncPrefectClient, name: str, ours: list[str]) -> None:
    with suppress(ObjectNotFound):
        description = client.read_deployment_by_name(f"{train.name}/{name}").description or ""
        owner = description.rpartition("\n\n")[2]
        if owner not in ours:
            raise InputError(
                f"another workspace has deployments named {name} on this server. {owner} "
                f"Choose another --name, or take them over with --name {name}"
            )


def _end_orphans(client: SyncPrefectClient, pool: str) -> None:
    """Runs that died with the last `afa schedule` would stay Running, and their cells queued."""
    for run in read_runs(client, pool, state={"type": {"any_": ["PENDING", "RUNNING"]}}):
        cancel_cells(client, run.id)
        client.set_flow_run_state(run.id, Crashed(message="afa schedule was stopped"), force=True)
