"""Registering each cell's chosen policy under its data set's name, and moving `champion`."""

from dataclasses import replace
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from afa.core.errors import InputError
from afa.core.schema import Schema
from pipeline.serving.model_description import describe
from pipeline.workspace.cell import Cell
from pipeline.workspace.receipts import read_receipt

CHAMPION = "champion"
POLICY_TAG = "md5_policy"
VERDICT_TAG = "verdict"  # set last, so a version without it is judged again


def register(client: MlflowClient, cell: Cell, run_id: str) -> None:
    _ensure_model(client, cell.name)
    digest = read_receipt(cell)["policy"]
    found = client.search_model_versions(f"name = '{cell.name}' and tags.{POLICY_TAG} = '{digest}'")
    if found and VERDICT_TAG in found[0].tags:
        return

    # Only now, as they take long to import.
    from pipeline.tracking.champion import Verdict, judge
    from pipeline.tracking.contender import Contender

    dataset = cell.dataset()
    challenger = Contender.of_cell(cell, dataset)
    if not found:
        challenger.log(client, run_id, digest)
    version = found[0] if found else _add_version(client, cell, run_id, digest)
    # A sensitivity is promised at the policy's own budget, which the example must not overrule.
    schema = replace(dataset.schema, budget=challenger.method.budget)
    _describe(client, version, schema, cell.metrics())

    holder = client.get_registered_model(cell.name).aliases.get(CHAMPION)
    if holder is None or str(holder) == str(version.version):
        verdict = Verdict(True, "there was no other")
    else:
        held = client.get_model_version(cell.name, str(holder))
        try:
            champion = Contender.of_version(client, held, held.tags.get(POLICY_TAG, ""))
        except (MlflowException, OSError, InputError) as error:
            # Without a verdict, the next sync tries again.
            print(f"{cell}: version {holder} stays champion, as it cannot be read: {error}")
            return
        verdict = judge(challenger, champion, dataset.validation, cell.params.evaluate.max_cases)
    if verdict.promote:
        client.set_registered_model_alias(cell.name, CHAMPION, version.version)
    outcome = f"{'made' if verdict.promote else 'not made'} champion ({verdict.reason})"
    client.set_model_version_tag(cell.name, version.version, VERDICT_TAG, outcome)
    print(f"{cell}: registered as version {version.version}, {outcome}")


def _ensure_model(client: MlflowClient, name: str) -> None:
    try:
        client.create_registered_model(name, description=f"The policies chosen for {name}.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _add_version(client: MlflowClient, cell: Cell, run_id: str, digest: str) -> ModelVersion:
    from pipeline.serving.mlflow_model import log_policy

    mlflow.start_run(run_id)
    try:
        model = log_policy(cell.folder / "policy")
    finally:
        mlflow.end_run()  # as finished: its metrics are whole even if this step failed
    tags = {POLICY_TAG: digest, "seed": str(cell.seed), "method": cell.metrics()["chosen"]}
    return client.create_model_version(
        cell.name, model.model_uri, run_id, tags, model_id=model.model_id
    )


def _describe(
    client: MlflowClient, version: ModelVersion, schema: Schema, results: dict[str, Any]
) -> None:
    verdict = results.get("verdict", {})
    for question, answer in verdict.items():
        client.set_model_version_tag(version.name, version.version, question, answer)
    uri = f"models:/{version.name}/{version.version}"
    text = describe(schema, uri, results["chosen"], verdict)
    client.update_model_version(version.name, version.version, text)
