"""`afa evaluate`, from the command line to the page."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from afa.core.saved_method import SavedMethod
from afa.policy import method_of
from pipeline.cli import main
from pipeline.report.validation import render, summary
from tests import toy
from tests.evaluation.handmade import Router
from tests.evaluation.validation.samples import as_table, clinic, validated

ROOT = Path(__file__).parents[3]
MARKUP = "<img src=x>$\\x$" + "w" * 60
LIGHT_AFA = f"""
import sys

class Uninstalled:
    def find_spec(name, path, target=None):
        if name in ("torch", "pyarrow", "pandas", "sklearn"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Uninstalled)
sys.path.insert(0, {str(ROOT)!r})
from pipeline.cli import main
sys.exit(main())
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy, old, new = clinic(classes=("well", MARKUP), positive=1, sensitivity=0.99)
    policy.save("policy")
    table = pl.concat([old[:30], new]).with_columns(pl.lit(MARKUP + "\x1b[2J").alias("<b>ward</b>"))
    table.write_csv("new.csv")
    return tmp_path


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive = ROOT / "tests" / "interface" / "format1.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")


def evaluate(*words, policy="policy", table="new.csv", out="out"):
    return main(["evaluate", policy, table, "--out", out, *words])


def test_the_page_keeps_text_as_text_and_fits_a_phone(workspace, capsys):
    assert evaluate("--by", "<b>ward</b>", "age", "--by", "smoker") == 0
    printed = capsys.readouterr().out
    metrics = json.loads(Path("out/metrics.json").read_text(), parse_constant=pytest.fail)
    assert metrics["target"]["verdict"] == "not_met" and "99%" in printed and "\x1b" not in printed
    assert list(metrics["subgroups"]) == ["<b>ward</b>", "age", "smoker"]
    assert 25 <= metrics["trained_on"] <= 30
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (workspace / "out" / "report.html").as_uri())
        assert requests == [address]
        assert MARKUP in page.inner_text(".answer h2")
        assert f"{metrics['new_rows']['sensitivity']['value']:.1%}" in page.inner_text(".answer h2")
        assert "not an independent check" in page.inner_text(".answer")
        assert "By <b>ward</b>" in page.inner_text("#subgroups")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_positive_class_and_the_caveat_stand_beside_the_scores():
    policy, _, table = clinic(positive=0, caveat="It uses follow-up columns.")
    shown = policy.evaluate(table, by="route")
    found = validated(method_of(policy), table, by="route")
    for text in (summary(found), render(found, "new.csv"), shown._repr_html_()):
        assert "ensitivity for “state = well”" in text and "It uses follow-up columns." in text
    assert shown["positive"] == shown["subgroups"]["route"]["east"]["positive"] == "well"
    assert shown["caveat"] == "It uses follow-up columns."
    assert shown.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("not_ordered", [(), ("left",)])
def test_the_limits_say_what_an_empty_cell_was_taken_for(not_ordered):
    policy, _, table = clinic(60, not_ordered=not_ordered)
    page = render(validated(method_of(policy), table.drop("state"), outcomes="optional"), "new")
    assert ("could not be had" in page) != bool(not_ordered)


def test_only_an_earlier_evaluation_is_replaced(workspace, capsys):
    assert evaluate() == 0
    first = Path("out/metrics.json").read_text()
    assert evaluate("--by", "nothing") == 2
    assert Path("out/metrics.json").read_text() == first
    assert evaluate("--budget", "1") == 0
    assert json.loads(Path("out/metrics.json").read_text())["budget"] == 1
    assert sorted(path.name for path in Path("out").iterdir()) == ["metrics.json", "report.html"]

    shutil.copy("new.csv", "metrics.json")
    capsys.readouterr()
    for options, message in [
        ({"out": "."}, "metrics.json"),
        ({"out": ".", "table": "metrics.json"}, "input"),
        ({"out": "new.csv/deeper"}, "new.csv"),
    ]:
        assert evaluate(**options) == 2
        assert message in capsys.readouterr().err
    assert Path("metrics.json").read_bytes() == Path("new.csv").read_bytes()


def test_an_image_policy_is_refused(released, capsys):
    assert evaluate(policy="policies/images", table="images.npz") == 2
    assert "images" in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_format_1_policy_needs_no_training_library_and_says_what_cannot_be_checked(released):
    cases = pl.read_csv("cases.csv")
    cases.with_columns(
        ill=pl.Series(np.where(cases["marker"].to_numpy() > 0, "yes", "no"))
    ).write_csv("new.csv")
    words = ["evaluate", "policies/refined", "new.csv", "--by", "ward", "--out", "out"]
    done = subprocess.run([sys.executable, "-c", LIGHT_AFA, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cannot be checked" in done.stdout
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["trained_on"] is None and metrics["columns"] is None


@dataclass(frozen=True)
class Largest:
    def predict(self, state):
        odds = np.exp(np.nan_to_num(state.known))
        return odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("classes, rows", [(3, 60), (2, 1)])
def test_more_classes_and_a_single_case_get_a_page(classes, rows):
    values = np.random.default_rng(0).normal(size=(100, classes))
    data = toy.split(toy.plain_schema(classes, classes, classes), values, values.argmax(axis=1))
    table = as_table(data.schema, data.train[:rows])
    found = validated(SavedMethod(data.schema, Router(adaptive=False), Largest()), table, by="x0")
    page = render(found, "new.csv")
    assert "100.0% of cases" in summary(found)
    assert (
        ("Each class against the rest" in page) == (classes > 2) == ("worth acting on" not in page)
    )
