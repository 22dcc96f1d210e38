import io
import json
import os
import re
from dataclasses import replace
from pathlib import Path
from unittest import mock

import mlflow
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server
from pandas.testing import assert_frame_equal

import afa
from afa.batch import predict
from afa.core.layouts import Column
from afa.core.schema import Schema
from pipeline.serving.messages import load_identified
from pipeline.serving.mlflow_model import log_policy
from pipeline.serving.model_description import MOST_LETTERS, describe
from pipeline.serving.pyfunc_model import PolicyModel
from tests import toy
from tests.interface.test_formats import unpack

HEAVY = {"torch", "torchvision", "shap", "dvc", "prefect", "scikit-learn", "numba"}
RESULTS = {
    "metric": "auroc",
    "chosen": "stage2",
    "positive": "died",
    "verdict": {"adapting": "does_not_pay", "stopping": "pays"},
    "operating_point": {"budget": 1, "score": 0.9, "mean_spent": 1}
    | {"sensitivity": 0.75, "specificity": 0.5},
}


@pytest.fixture(scope="module")
def logged(released, tmp_path_factory):
    """The folders of a table's model and of an image's."""
    folder = tmp_path_factory.mktemp("store")
    with mock.patch.dict(os.environ):
        mlflow.set_tracking_uri(f"sqlite:///{folder / 'mlflow.db'}")
        experiment = mlflow.create_experiment("serving", str(folder))
        with mlflow.start_run(experiment_id=experiment):
            models = {
                name: log_policy(released / "policies" / name) for name in ("refined", "images")
            }
        yield {
            name: Path(mlflow.artifacts.download_artifacts(m.model_uri))
            for name, m in models.items()
        }
        mlflow.set_tracking_uri(None)


def libraries(folder):
    return set(re.findall(r"^[\w.-]+", (folder / "requirements.txt").read_text(), re.MULTILINE))


def test_only_an_image_model_asks_for_torch(logged):
    assert "lightgbm" in libraries(logged["refined"]) and not libraries(logged["refined"]) & HEAVY
    assert libraries(logged["images"]) & HEAVY == {"torch", "torchvision"}


@pytest.mark.parametrize("name", ["refined", "images"])
def test_the_example_runs_and_gives_the_declared_outputs(logged, name):
    model = mlflow.pyfunc.load_model(logged[name])
    results = model.predict(model.input_example)
    assert list(results.columns) == model.metadata.get_output_schema().input_names()
    request = json.loads((logged[name] / "serving_input_example.json").read_text())
    with mock.patch.dict(os.environ):
        served = TestClient(scoring_server.init(model)).post("/invocations", json=request).json()
    assert served["predictions"][0]["features"] == results["features"][0]


def test_a_table_is_taken_in_every_form_that_afa_predict_takes(logged, released):
    model, path = mlflow.pyfunc.load_model(logged["refined"]), released / "cases.csv"
    frame = pd.read_csv(path)
    expected = model.predict(frame)
    assert expected["features"].map(len).any()
    for form in (
        str(path),
        pl.read_csv(path),
        pd.read_csv(path, dtype=str),
        frame.rename(columns=str.upper).assign(note="unused").iloc[:, ::-1],
    ):
        assert_frame_equal(model.predict(form), expected)


def test_known_columns_cost_nothing_in_python_and_over_http(logged, released):
    model, frame = mlflow.pyfunc.load_model(logged["refined"]), pd.read_csv(released / "cases.csv")
    policy, identity = load_identified(released / "policies/refined")
    first = next(features[0] for features in model.predict(frame)["features"] if features)
    expected = predict(policy, frame, known=[first])["features"].to_list()
    assert expected != model.predict(frame)["features"].tolist()
    assert model.predict(frame, params={"known": [first]})["features"].tolist() == expected
    request = {"dataframe_records": json.loads(frame.to_json(orient="records"))}
    with mock.patch.dict(os.environ):
        server = TestClient(scoring_server.init(model))
        served = server.post("/invocations", json=request | {"params": {"known": [first]}}).json()
    assert [row["features"] for row in served["predictions"]] == expected
    assert model.metadata.metadata["policy_id"] == identity.id


def test_a_case_without_alerts_is_served_as_valid_json(tmp_path):
    stored = unpack("format4_hospital", tmp_path)
    model = PolicyModel()
    model.policy = afa.load(stored / "policies/rules")
    results = model.predict(None, pd.read_csv(stored / "cases.csv"))
    scoring_server.predictions_to_json(results, sent := io.StringIO())
    served = json.loads(sent.getvalue(), parse_constant=pytest.fail)["predictions"]
    assert {case["alerts"] is None for case in served} == {True, False}


def test_the_example_keeps_to_the_possible_values():
    column = Column("temperature", unit="°C", low=30, high=45)
    schema = replace(toy.plain_schema(1, 1), columns=(column,))
    text = describe(schema, "models:/a/1", RESULTS)
    assert "'temperature': 30," in text and "a number, `30 to 45 °C`" in text


def test_the_description_has_the_caveat_and_names_the_class_beside_its_sensitivity():
    schema = replace(toy.plain_schema(1, 1), caveat="It reads follow-up columns.")
    text = describe(schema, "models:/a/1", RESULTS)
    assert schema.caveat in text and re.search("`died` 75", text)


def test_the_description_s_example_runs(logged, released):
    for name, folder in logged.items():
        schema = Schema.from_json((released / "policies" / name / "schema.json").read_text())
        text = describe(schema, str(folder), RESULTS)
        assert "early: **pays**" in text and "the case: **does not pay**" in text
        *steps, call = text.split("```")[1].removeprefix("python").strip().splitlines()
        names = {}
        exec("\n".join(steps), names)
        assert len(eval(call, names)) == 1


def test_a_description_fits_mlflow_and_takes_no_name_for_markup():
    columns = (Column("`![x](y)\n\n<b>"), *(Column(f"gene_{number}") for number in range(2000)))
    text = describe(replace(toy.plain_schema(2, 1), columns=columns), "models:/a/1", RESULTS)
    assert len(text) <= MOST_LETTERS and text.endswith("more, in `input_example.json`")
    assert "`gene_9`" in text and "- `'![x](y) <b>`: a number" in text
