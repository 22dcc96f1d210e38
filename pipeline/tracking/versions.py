"""Registering each cell's chosen policy under its data set's name, and moving `champion`."""

import io
import os
from contextlib import redirect_stderr
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from afa.core.errors import InputError
from pipeline.serving.model_description import describe, with_store
from pipeline.system.outputs import Outputs
from pipeline.tracking.runs import context_tags
from pipeline.tracking.store import LOGIN_IN_ADDRESS
from pipeline.workspace.cell import Cell
from pipeline.workspace.workspace import read_receipt

CHAMPION = "champion"
POLICY_TAG = "md5_policy"
VERDICT_TAG = "verdict"  # set last, so a version without it is judged again
# What each policy learned from. A row's hash singles its patient out to anyone who knows the row,
# so these stay in DVC's cache, beside the rows themselves, and never go to MLflow.
ROWS = "afa-policy-rows"


def register(client: MlflowClient, cell: Cell, run_id: str, cache: Path) -> None:
    digest = read_receipt(cell)["policy"]
    found = client.search_model_versions(f"name = '{cell.name}' and tags.{POLICY_TAG} = '{digest}'")
    is_judged = bool(found) and VERDICT_TAG in found[0].tags
    if is_judged and (cache / ROWS / digest).exists():
        return

    from pipeline.tracking.champion import Contender, Verdict, judge  # slow to import

    dataset = cell.dataset()
    challenger = Contender.of_cell(cell, dataset)
    outputs = Outputs(cache / ROWS / f".partial-{os.getpid()}", cache / ROWS)
    with outputs.published():
        challenger.save_rows(outputs.path(digest))
    if is_judged:  # by another clone
        return
    version = found[0] if found else _add_version(cell, run_id, digest)
    text = describe(dataset.schema, f"models:/{cell.name}/{version.version}", cell.metrics())
    client.update_model_version(cell.name, version.version, with_store(text, _store_address()))

    holder = client.get_registered_model(cell.name).aliases.get(CHAMPION)
    if holder is None or str(holder) == str(version.version):
        verdict = Verdict(True, "there was no other")
    else:
        held = client.get_model_version(cell.name, str(holder))
        try:
            rows = cache / ROWS / held.tags.get(POLICY_TAG, "unknown")
            champion = Contender.of_version(client, held, rows)
        except (MlflowException, OSError, InputError) as error:
            # Without a verdict, the next sync tries again.
            print(
                f"{cell}: version {version.version} cannot be compared with the champion, version "
                f"{holder}: {error}. To serve it, move the alias in MLflow"
            )
            return
        verdict = judge(challenger, champion, dataset.validation, cell.params.evaluate.max_cases)
    if verdict.promote:
        client.set_registered_model_alias(cell.name, CHAMPION, version.version)
    outcome = f"{'made' if verdict.promote else 'not made'} champion ({verdict.reason})"
    client.set_model_version_tag(cell.name, version.version, VERDICT_TAG, outcome)
    way_out = "" if verdict.promote else ". To serve it all the same, move the alias in MLflow"
    print(f"{cell}: registered as version {version.version}, {outcome}{way_out}")


def refresh_examples(client: MlflowClient) -> None:
    """Name the SQLite file's present place in the call that each version's page shows."""
    if not client.tracking_uri.startswith("sqlite:"):
        return
    for version in client.search_model_versions(f"tags.{POLICY_TAG} LIKE '%'"):
        before = version.description or ""
        if (text := with_store(before, _store_address())) != before:
            client.update_model_version(version.name, version.version, text)


def _store_address() -> str:
    uri = mlflow.get_tracking_uri()
    return uri if uri.startswith("sqlite:") else LOGIN_IN_ADDRESS.sub("", uri).partition("?")[0]


def _add_version(cell: Cell, run_id: str, digest: str) -> ModelVersion:
    from pipeline.serving.mlflow_model import log_policy

    mlflow.start_run(run_id)
    try:
        model = log_policy(cell.folder / "policy")
    finally:
        mlflow.end_run()  # as finished: its metrics are whole even if this step failed
    results = cell.metrics()
    tags = {POLICY_TAG: digest, "seed": str(cell.seed), "method": results["chosen"]}
    tags |= results["verdict"] | context_tags(results)
    # Unlike the client's `create_model_version`, this links the run's model to its version.
    with redirect_stderr(io.StringIO()):  # it prints each of its steps
        return mlflow.register_model(model.model_uri, cell.name, tags=tags)
