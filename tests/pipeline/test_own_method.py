"""A method from a package outside the checkout, on a label that is a number."""

import json
import shutil
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import mlflow

from pipeline.workspace import fingerprints
from tests.pipeline.sandbox import CHECKOUT, SETTINGS, install, overrides
from tests.test_regression import PRICES, stays

EXAMPLE = CHECKOUT / "examples/own_method"
CELL = "data/stays/seed-0"


def test_it_is_scored_reported_and_tracked(upgradable, tmp_path):
    sandbox, site = upgradable, upgradable.site
    install(shutil.copytree(EXAMPLE, tmp_path / "package"), site)
    stays(300).write_csv(sandbox.root / "stays.csv")
    PRICES.write_csv(sandbox.root / "stay prices.csv")
    dataset = {"data": "stays.csv", "label": "days", "prices": "stay prices.csv", "width": 9}
    changes = {"datasets": {"stays": dataset, "ward_7": None}, "rivals": {"methods": ["relevance"]}}
    sandbox.run("afa", "run", "-S", *overrides(SETTINGS | changes))

    metrics = json.loads((sandbox.root / CELL / "metrics.json").read_text())
    assert metrics["metric"] == "r2" and metrics["methods"]["relevance"]["mean_spent"] > 0
    assert "afa_relevance" in (sandbox.root / "data/.inputs/rivals.json").read_text()
    assert "relevance" in (sandbox.root / "data/report.html").read_text()
    (run,) = [run for run in sandbox.runs("stays") if run.data.params["method"] == "relevance"]
    assert run.data.metrics["rmse"] == metrics["methods"]["relevance"]["rmse"]
    (version,) = sandbox.mlflow().search_model_versions("name = 'stays'")
    assert "`prediction`" in version.description
    (stored,) = (sandbox.root / "mlartifacts").rglob(f"{version.source.split('/')[-1]}/*/MLmodel")
    if metrics["chosen"] != "relevance":  # whose package this process lacks
        found = mlflow.pyfunc.load_model(stored.parent).predict(stays(20), params={"width": 50})
        assert (found["low"] < found["high"]).all() and (found["spent"] == 0).all()


def test_editing_its_code_changes_the_fingerprint(tmp_path, monkeypatch):
    source = Path(shutil.copy(EXAMPLE / "afa_relevance.py", tmp_path))
    entry = EntryPoint("relevance", "afa_relevance:Relevance", "afa.methods")
    monkeypatch.delitem(sys.modules, "afa_relevance", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(fingerprints, "installed_methods", lambda: {"relevance": entry})
    before = fingerprints.installed_fingerprints(["relevance", "gdfs"])
    source.write_text(source.read_text() + "# edited\n")
    after = fingerprints.installed_fingerprints(["relevance"])
    assert before.keys() == after.keys() == {"afa_relevance"} and before != after
