"""Every way of using a policy gives the trace that its evaluation recorded."""

import numpy as np
import polars as pl
import pytest

from afa.saved import load
from pipeline.cli import main
from tests.pipeline.serving.helpers import bought, client, work_through
from tests.pipeline.serving.test_images import image_policy

ROWS = range(8)


def assert_same_steps(trace, features, spent, probabilities):
    assert features == trace["feature"].to_list()
    assert spent == trace["spent"].to_list()
    for found, expected in zip(probabilities, trace["probabilities"], strict=True):
        assert list(found.values()) == pytest.approx(expected.to_list(), abs=1e-5)


def assert_same_ends(evaluated, method, results):
    assert len(results) == len(evaluated.charts)
    for row, result in enumerate(results):
        trace = evaluated.trace(method, row)
        assert result["features"] == trace["feature"].to_list()[1:]
        assert result["spent"] == trace["spent"][-1]
        assert result["probability_yes"] == pytest.approx(trace["probabilities"][-1][1], abs=1e-5)
        assert result["decision"] == ("yes" if result["probability_yes"] > 0.25 else "no")


def test_live_cases(evaluated):
    assert evaluated.traces["step"].max() > 1
    for method in evaluated.methods:
        policy = load(evaluated.folder / method)
        for row, chart in enumerate(evaluated.charts):
            steps = work_through(policy.start(), chart).steps
            columns = zip(*((s.feature, s.spent, s.probabilities) for s in steps), strict=True)
            assert_same_steps(evaluated.trace(method, row), *map(list, columns))


def test_predict(evaluated, tmp_path):
    cases, out = tmp_path / "cases.csv", tmp_path / "out.parquet"
    pl.DataFrame(evaluated.charts).write_csv(cases)
    for method in evaluated.methods:
        assert main(["predict", str(evaluated.folder / method), str(cases), "--out", str(out)]) == 0
        assert_same_ends(evaluated, method, pl.read_parquet(out).to_dicts())


def test_ask(evaluated, monkeypatch, capsys):
    for row in ROWS:
        chart = evaluated.charts[row]
        monkeypatch.setattr("builtins.input", lambda ask, c=chart: c[ask.split()[0]] or "")
        assert main(["ask", str(evaluated.folder / "stage2")]) == 0
        trace, said = evaluated.trace("stage2", row), capsys.readouterr().out
        assert f"Bought: {', '.join(trace['feature'][1:]) or 'nothing'}\n" in said
        assert f"In all: spent {trace['spent'][-1]:.2f} of" in said


def test_json_route_whatever_the_order_of_the_keys(evaluated):
    server = client(load(evaluated.folder / "stage2"))
    for row in ROWS:
        known = {}
        while (answer := server.post("/next", json={"known": known}).json())["next"]:
            known = {c: evaluated.charts[row][c] for c in answer["next"]["columns"]} | known
        columns = ([s[k] for s in answer["steps"]] for k in ("feature", "spent", "probabilities"))
        assert_same_steps(evaluated.trace("stage2", row), *columns)


def test_mlflow_model(evaluated, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    import mlflow

    from pipeline.serving.mlflow_model import log_policy

    experiment = mlflow.MlflowClient().create_experiment("serving", str(tmp_path / "artifacts"))
    with mlflow.start_run(experiment_id=experiment):
        logged = log_policy(evaluated.folder / "stage2")
    model = mlflow.pyfunc.load_model(logged.model_uri)
    frame = pl.DataFrame(evaluated.charts).to_pandas()

    assert_same_ends(evaluated, "stage2", model.predict(frame).to_dict("records"))
    policy = load(evaluated.folder / "stage2")
    expected = [bought(work_through(policy.start(3), chart)) for chart in evaluated.charts]
    assert model.predict(frame, params={"budget": 3})["features"].tolist() == expected
    stored = {path.suffix for path in (tmp_path / "artifacts").rglob("*")}
    assert ".safetensors" in stored and ".pkl" not in stored

    image_policy(1).save(tmp_path / "images")
    with mlflow.start_run(experiment_id=experiment):
        model = mlflow.pyfunc.load_model(log_policy(tmp_path / "images").model_uri)
    assert model.predict(np.zeros((2, 4, 6), np.uint8))["spent"].tolist() == [3, 3]
