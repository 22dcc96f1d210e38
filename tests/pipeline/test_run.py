"""What an undisturbed run leaves."""

import json
import shutil
import signal
import socket
import sys

from playwright.sync_api import sync_playwright

from afa.core.dataset import Dataset
from pipeline.workspace.workspace import file_digest
from tests.pipeline.sandbox import CELL, SETTINGS, STAGES, Result, finish


def test_a_run_from_the_wheel_prints_the_result_and_the_report(finished):
    output = (finished.root.parent / "run.log").read_text()
    metrics = json.loads((finished.root / CELL / "metrics.json").read_text())

    assert sorted(Result(0, output).ran) == sorted(STAGES[1:])
    assert f"Policy ({metrics['chosen']}): {finished.root / CELL / 'policy'}" in output
    assert f"Report: {finished.root / 'data/report.html'}" in output
    assert not list(finished.root.glob("data/**/.partial*"))


def test_afa_fit_makes_the_same_policy_from_the_same_rows(finished, tmp_path):
    params = {key: value for key, value in SETTINGS.items() if key != "budgeted"}
    files = {"prices": "prices.csv", "penalties": "penalties.csv"}
    code = (
        # `afa.fit` learns from the test rows too; here it gets the pipeline's rows alone.
        "import afa, afa.fitting; afa.fitting.without_test = lambda dataset: dataset;"
        f"afa.fit('ward 7.csv', 'ill', params={params}, **{files})"
        f".save({str(tmp_path / 'policy')!r})"
    )
    finished.run(sys.executable, "-P", "-c", code)

    for file in ("policy.json", "parts.json", "arrays.safetensors"):
        made = (finished.root / CELL / "policy" / file).read_bytes()
        assert (tmp_path / "policy" / file).read_bytes() == made, file


def test_the_wheel_is_what_runs_and_holds_the_pages(finished):
    code = json.loads((finished.root / "data/.inputs/report.json").read_text())["code"]

    assert any(name.endswith(".html") for name in code)
    whole = [n for n in code if "/" in n and not n.endswith("/settings.py")]  # not their defaults
    assert all(file_digest(finished.site / n) == code[n] for n in whole)
    assert list((finished.site / "pipeline/serving").rglob("*.html"))


def test_dvc_shows_metrics_and_plots(copy):
    shown = json.loads(copy.run("dvc", "metrics", "show", "--json").output)
    copy.run("dvc", "plots", "show")

    assert "stage2" in shown[""]["data"][f"{CELL}/metrics.json"]["data"]["methods"]
    page = (copy.root / "dvc_plots/index.html").read_text()
    assert '"field": "method"' in page and '"method": "fixed_list"' in page


def test_mlflow_has_one_run_per_method_with_its_curve_losses_and_hashes(finished):
    metrics = json.loads((finished.root / CELL / "metrics.json").read_text())
    client, runs = finished.mlflow(), finished.runs()

    assert sorted(r.info.run_name for r in runs) == sorted(
        f"{m} seed 0" for m in metrics["methods"]
    )
    assert [r.data.tags["method"] for r in runs if r.data.tags["chosen"] == "true"] == [
        metrics["chosen"]
    ]
    stage2 = next(run for run in runs if run.data.tags["method"] == "stage2")
    assert stage2.data.metrics["mean_score"] == metrics["methods"]["stage2"]["mean_score"]
    assert stage2.data.params["stage2.tables.epochs"] == "2"
    assert stage2.data.params["classifier.width"] == "16"
    for artifact in ("dataset", "rankings.parquet", "stage2"):
        assert stage2.data.tags[f"md5.{artifact}"] == finished.hashes()[f"{CELL}/{artifact}"]
    assert len(client.get_metric_history(stage2.info.run_id, "curve/score")) == 20
    assert any(name.startswith("history/stage2/") for name in stage2.data.metrics)
    plots = {file.path for file in client.list_artifacts(stage2.info.run_id, "rankings")}
    assert {"rankings/by_class.png", "rankings/stage2_steps.png"} <= plots
    assert finished.runs("budgeted")

    champion = client.get_model_version_by_alias("ward_7", "champion")
    assert champion.tags["md5_policy"] == finished.hashes()[f"{CELL}/policy"]


def test_the_policy_has_a_protocol_with_figures_from_the_test_cases(copy):
    done = copy.attempt("afa", "protocol", f"{CELL}/policy", "--out", "protocol.html")
    cases = len(Dataset.load(copy.root / CELL / "dataset").test)
    assert done.code == 0 and f"On {cases} test cases" in done.output


def test_ui_shows_the_runs_in_a_browser_and_stops_whole(copy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        refused = copy.attempt("afa", "ui", "--port", port, "--no-browser")
    assert refused.code == 2 and "--port" in refused.output

    server = copy.start("afa", "ui", "--port", port, "--no-browser")
    try:
        address = next(line for line in server.stdout if line.startswith("MLflow: ")).split()[1]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(120_000)
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            page.goto(f"{address}/#/experiments/1/runs")
            page.get_by_text("stage2 seed 0").first.wait_for()
            assert page.get_by_text("fixed_list seed 0").count()
    finally:
        server.send_signal(signal.SIGTERM)
        finish(server)
