"""Writing records to MLflow, each exactly once."""

import time
from contextlib import AbstractContextManager

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from afa_mlflow import ARTIFACTS
from pipeline.report.colours import COLOURS
from pipeline.tracking.connection import open_store
from pipeline.tracking.records import Record
from pipeline.tracking.store import database_file
from pipeline.workspace.workspace import Workspace

KEY_TAG = "afa.key"


def connected(workspace: Workspace) -> AbstractContextManager[MlflowClient]:
    safe = f"The results and the report are safe in {workspace.data}; the next run logs them."
    return open_store(workspace, "could not log to MLflow", safe)


def sync(client: MlflowClient, workspace: Workspace, record: Record) -> str:
    """The id of the record's run, which is logged unless it is there."""
    experiment = _experiment(client, workspace, record.experiment)
    found = client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{record.key}'")
    finished = [run.info.run_id for run in found if run.info.status == "FINISHED"]
    for run in found:
        if run.info.run_id not in finished:
            client.delete_run(run.info.run_id)  # a crash left it half logged
    run_id = finished[0] if finished else _log(client, experiment, record)
    if record.chosen is not None:
        client.set_tag(run_id, "chosen", str(record.chosen).lower())
    return run_id


def _experiment(client: MlflowClient, workspace: Workspace, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        file = database_file(workspace)
        location = (file.with_name(ARTIFACTS) / name).as_uri() if file else None
        try:
            return client.create_experiment(name, location)
        except MlflowException:
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise  # else another worker was quicker
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _log(client: MlflowClient, experiment: str, record: Record) -> str:
    tags = {KEY_TAG: record.key}
    if colour := COLOURS.get(record.tags.get("method", "")):
        tags["mlflow.runColor"] = colour  # else each run gets a random one
    run = client.create_run(experiment, run_name=record.name, tags=tags)
    now = int(time.time() * 1000)
    client.log_batch(
        run.info.run_id,
        [
            Metric(name, value, now, step)
            for name, points in record.metrics.items()
            for step, value in points
        ],
        [Param(key, str(value)) for key, value in record.params.items()],
        [RunTag(key, value) for key, value in record.tags.items()],
        synchronous=True,
    )
    client.set_terminated(run.info.run_id)
    return run.info.run_id
