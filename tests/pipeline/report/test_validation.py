"""`afa evaluate`, from the command line to the page."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from pipeline.cli import main
from tests.evaluation.validation.samples import clinic

MARKUP = "<img src=x>$\\x$" + "w" * 60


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
    archive = Path(__file__).parents[2] / "interface" / "format1.tar.xz"
    shutil.unpack_archive(archive, tmp_path, filter="data")


def evaluate(*words, policy="policy", table="new.csv", out="out"):
    return main(["evaluate", policy, table, "--out", out, *words])


def test_the_page_keeps_text_as_text_and_fits_a_phone(workspace, capsys):
    assert evaluate("--by", "<b>ward</b>", "age", "--by", "smoker") == 0
    printed = capsys.readouterr().out
    assert "99% sensitivity is not met" in printed and "\x1b" not in printed
    metrics = json.loads(Path("out/metrics.json").read_text(), parse_constant=pytest.fail)
    assert list(metrics["subgroups"]) == ["<b>ward</b>", "age", "smoker"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (workspace / "out" / "report.html").as_uri())
        assert requests == [address]
        assert MARKUP in page.inner_text(".answer h2")
        assert f"{metrics['sensitivity']['value']:.1%}" in page.inner_text(".answer h2")
        assert "By <b>ward</b>" in page.inner_text("#subgroups")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        assert page.evaluate("document.documentElement.scrollWidth") == 375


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
        ({"out": "."}, "did not write"),
        ({"out": ".", "table": "metrics.json"}, "is the table"),
        ({"out": "new.csv/deeper"}, "a file is in the way"),
    ]:
        assert evaluate(**options) == 2
        assert message in capsys.readouterr().err
    assert Path("metrics.json").read_bytes() == Path("new.csv").read_bytes()


def test_an_image_policy_is_refused(released, capsys):
    assert evaluate(policy="policies/images", table="images.npz") == 2
    assert "is for images" in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_format_1_policy_says_what_cannot_be_checked(released, capsys):
    cases = pl.read_csv("cases.csv")
    cases.with_columns(
        ill=(cases["marker"] > 0).replace_strict({True: "yes", False: "no"}, default=None)
    ).write_csv("new.csv")
    assert evaluate(policy="policies/refined") == 0
    assert "cannot be checked" in capsys.readouterr().out
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert metrics["trained_on"] is None and metrics["columns"] is None
    assert metrics["auroc"]["low"] < metrics["auroc"]["value"]
