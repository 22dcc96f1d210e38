"""A method from a package outside the checkout, on a label that is a number."""

import json
import shutil

import mlflow
import polars as pl

from tests.pipeline.sandbox import CHECKOUT, SETTINGS, install, overrides
from tests.test_regression import PRICES, stays

CELL = "data/stays/seed-0"


def test_it_is_scored_reported_and_tracked_and_trained_again_when_edited(upgradable, tmp_path):
    sandbox, site = upgradable, upgradable.site
    install(shutil.copytree(CHECKOUT / "examples/own_method", tmp_path / "package"), site)
    stays(300).write_csv(sandbox.root / "stays.csv")
    PRICES.write_csv(sandbox.root / "stay prices.csv")
    dataset = {"data": "stays.csv", "label": "days", "prices": "stay prices.csv", "width": 9}
    changes = {"datasets": {"stays": dataset, "ward_7": None}, "rivals": {"methods": ["relevance"]}}
    sandbox.run("afa", "run", "-S", *overrides(SETTINGS | changes))

    metrics = json.loads((sandbox.root / CELL / "metrics.json").read_text())
    assert metrics["metric"] == "r2" and metrics["methods"]["relevance"]["mean_spent"] > 0
    assert "relevance" in (sandbox.root / "data/report.html").read_text()
    (run,) = [run for run in sandbox.runs("stays") if run.data.params["method"] == "relevance"]
    assert run.data.metrics["rmse"] == metrics["methods"]["relevance"]["rmse"]
    (version,) = sandbox.mlflow().search_model_versions("name = 'stays'")
    assert "`prediction`" in version.description
    (stored,) = (sandbox.root / "mlartifacts").rglob(f"{version.source.split('/')[-1]}/*/MLmodel")
    if metrics["chosen"] != "relevance":  # whose package this process lacks
        found = mlflow.pyfunc.load_model(stored.parent).predict(stays(20), params={"width": 50})
        assert (found["low"] < found["high"]).all() and (found["spent"] == 0).all()

    def bought():
        traces = pl.read_parquet(sandbox.root / CELL / "traces.parquet")
        return traces.filter(method="relevance", step=1)["feature"].to_list()

    before, source = bought(), site / "afa_relevance.py"
    source.write_text(source.read_text().replace("return spread", "return -spread"))
    ran = sandbox.run("dvc", "repro", "evaluate").ran
    assert ran == ["rivals", "evaluate"] and bought() != before
