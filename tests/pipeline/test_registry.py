"""The `champion` alias, in a real store that has moved with its workspace."""

import json
import os
import signal
import socket
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import httpx
import mlflow
import numpy as np
import pytest

from afa import graph
from afa.graph import METHODS
from afa.models.calibration import calibrate
from afa.models.cross_fitting import ByFold
from afa.models.tables.ensemble import Pool
from afa.policy import Policy
from afa.storage.parts import save_part
from pipeline.stages import track
from pipeline.tracking.champion import Contender
from pipeline.tracking.store import sqlite_uri
from pipeline.tracking.versions import ROWS
from pipeline.workspace.workspace import Workspace, write_receipt
from tests.pipeline.sandbox import CELL, Sandbox, finish


@pytest.fixture
def workspace(copy):
    with mock.patch.dict(os.environ, MLFLOW_TRACKING_URI="", MLFLOW_RUN_ID="someone-elses"):
        yield Workspace(copy.root)
        mlflow.set_tracking_uri(None)


def test_only_a_better_policy_becomes_champion(copy, workspace):
    (cell,), client = workspace.cells(), copy.mlflow()
    methods = cell.results(graph.needed_for(["stage2", "fixed_list"]), cell.dataset().schema)
    runs = len(copy.runs())

    def champion_after(method, name):
        Policy(method, name).save(cell.folder / "policy")
        write_receipt(cell)
        track.run(workspace)
        return client.get_model_version_by_alias("ward_7", "champion")

    buys_nothing = methods["fixed_list"].stopping(level=0.0)
    assert champion_after(buys_nothing, "idle").version == 1
    assert client.get_model_version("ward_7", 2).tags["verdict"].startswith("not made champion")

    client.set_registered_model_alias("ward_7", "champion", 2)
    champion = champion_after(methods["fixed_list"], "busy")
    assert champion.version == 3 and "on 40 validation rows" in champion.tags["verdict"]

    track.run(workspace)
    assert len(client.search_model_versions()) == 3 and len(copy.runs()) == runs
    location = client.get_model_version_download_uri("ward_7", 1)
    assert location.partition(":")[2].startswith(copy.root.as_uri().removeprefix("file:"))


def test_a_version_keeps_the_weights_that_were_fitted_without_each_row(copy, workspace):
    (cell,), client = workspace.cells(), copy.mlflow()
    dataset = cell.dataset()
    methods = cell.results(METHODS.values(), dataset.schema)
    members = [methods[name].predictor for name in ("stage2", "fixed_list")]
    cross_fitted = ByFold(members, [dataset.validation.ids])
    unseen = replace(methods["stage2"], predictor=cross_fitted)
    pooled = unseen.refitted(replace(unseen, predictor=Pool(members, [1, 0])))
    saved = calibrate(pooled, dataset.validation)
    Policy(saved, "refined").save(cell.folder / "policy")
    save_part(saved.cross_fitted, cell.folder / "cross_fitted")
    write_receipt(cell)
    # For a new run: MLflow's client remembers a run's folder, from another test's copy too.
    client.delete_run(client.get_model_version("ward_7", 1).run_id)
    track.run(workspace)

    version = client.get_model_version("ward_7", 2)
    rows = copy.root / ".dvc/cache" / ROWS / version.tags["md5_policy"]
    client.log_artifacts(version.run_id, rows)  # where release 0.2 kept them
    logged = Contender.of_version(client, version, copy.root / rows.name)
    stored = Contender.of_version(client, version, rows)
    assert logged.validation_ids == stored.validation_ids
    assert stored.validation_ids == Contender.of_cell(cell, dataset).validation_ids
    found, fair, flattering = (
        method.run(dataset.validation).probabilities[:, -1]
        for method in (stored.method.out_of_fold(), saved.out_of_fold(), saved)
    )
    assert np.array_equal(found, fair) and not np.allclose(found, flattering)
    verdict = cell.metrics()["verdict"]
    assert verdict.items() <= version.tags.items() and "**Verdict.**" in version.description


CALL_CHAMPION = """
import mlflow, os, sys
for _ in range(2):
    model = mlflow.pyfunc.load_model("models:/ward_7@champion")
    print("decided", len(model.predict(model.input_example)))
    mlflow.set_tracking_uri(sys.argv[1])  # and now from another folder
    os.chdir("..")
"""


def test_the_champion_of_a_copy_is_read_from_the_copy_without_a_run(finished, tmp_path):
    copy = finished.copy(tmp_path / "50%20off")
    (code,) = copy.root.glob("mlartifacts/ward_7/models/*/artifacts/pyfunc_model.py")
    code.write_text(code.read_text() + "print('the copy')\n")
    store = sqlite_uri(copy.root / "mlflow.db")
    output = copy.run(sys.executable, "-c", CALL_CHAMPION, store).output
    assert output.count("the copy\ndecided 1") == 2, output


def test_the_shown_call_works_from_another_folder_after_a_move(copy, workspace, tmp_path):
    track.run(workspace)
    client = copy.mlflow()
    version = client.get_model_version_by_alias("ward_7", "champion")
    code = version.description.split("```")[1].removeprefix("python")
    assert sqlite_uri(copy.root / "mlflow.db") in code

    point = json.loads((copy.root / CELL / "metrics.json").read_text())["operating_point"]
    show = "print(model.predict(cases)['spent'][0])"
    output = Sandbox(tmp_path, copy.site).run(sys.executable, "-c", code + show).output
    assert float(output.split()[-1]) <= point["budget"]
    (model,) = client.get_run(version.run_id).outputs.model_outputs
    links = json.loads(client.get_logged_model(model.model_id).tags["mlflow.modelVersions"])
    assert links == [{"name": "ward_7", "version": version.version}]
    assert version.tags["positive"] == "yes"


def test_mlflow_gets_the_model_and_nothing_about_single_rows(finished):
    files = [file for file in (finished.root / "mlartifacts").rglob("*") if file.is_file()]
    others = {(file.parent.name, file.suffix) for file in files if "models" not in file.parts}
    assert len(files) > len(others) and others == {("rankings", ".png")}


def test_mlflow_serves_the_champion_as_the_docs_say(finished, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"mlflow models serve -m models:/ward_7@champion --env-manager local --port {port}"
    server = Sandbox(tmp_path, finished.site).start(
        *command.split(),
        MLFLOW_TRACKING_URI=f"sqlite:///{finished.root / 'mlflow.db'}",
        MLFLOW_DISABLE_TELEMETRY="true",
        PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    )
    request = {"dataframe_records": [dict.fromkeys("abcd", 1.0)], "params": {"budget": 1}}
    try:
        assert any("Uvicorn running" in line for line in server.stdout)
        transport = httpx.HTTPTransport(retries=8)  # until its worker listens
        with httpx.Client(transport=transport, timeout=120) as client:
            answer = client.post(f"http://127.0.0.1:{port}/invocations", json=request).json()
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        finish(server)
    (case,) = answer["predictions"]
    assert case["decision"] in ("yes", "no") and case["spent"] <= 1
