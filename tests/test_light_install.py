"""The light install, in the fresh environment that .ci/run names in `LIGHT_INSTALL`."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.light import MOST_INSTALLED_MB, installed_megabytes
from pipeline.requirements import requirements

CHECKOUT = Path(__file__).parents[1]
TABLE_POLICIES = ("stage2", "fixed_list", "refined", "exact_tree", "gdfs", "dime")
LEFT_OUT = {"torch", "torchvision", "shap", "dvc", "prefect", "mlflow"}
LEFT_OUT |= {"pyarrow", "pandas", "scikit-learn", "numba"}
ADVICE = "pip install"


def test_both_installs_are_one_project():
    full, light = (
        tomllib.loads((CHECKOUT / folder / "pyproject.toml").read_text())
        for folder in (".", "light")
    )
    del full["project"]["readme"], full["project"]["optional-dependencies"]
    del full["tool"]["setuptools"]["dynamic"], light["tool"]["setuptools"]["package-dir"]
    del light["tool"]["setuptools"]["packages"]["find"]["where"]
    assert light == full | {"tool": {"setuptools": full["tool"]["setuptools"]}}


def test_it_builds_from_a_checkout_without_symbolic_links(tmp_path):
    def links(folder, names):
        return [name for name in names if Path(folder, name).is_symlink() or name == "build"]

    for folder in ("afa", "pipeline", "flows", "light"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder, ignore=links)
    shutil.copy(CHECKOUT / "afa_mlflow.py", tmp_path)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", ".", "light"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    (installed,) = importlib.metadata.distributions(path=[str(wheel)])
    files = {str(file) for file in installed.files}
    assert {"afa/policy.py", "afa_mlflow.py", "pipeline/serving/page/page.js"} <= files
    assert installed.requires == requirements("light")


@pytest.fixture(scope="module")
def environment():
    if not (folder := os.environ.get("LIGHT_INSTALL")):
        pytest.skip("LIGHT_INSTALL names no environment; .ci/run makes one")
    return Path(folder)


@pytest.fixture
def start(environment, tmp_path, monkeypatch):
    shutil.unpack_archive(CHECKOUT / "tests/interface/format1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return lambda program, *words: subprocess.Popen(
        [environment / "bin" / program, *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.fixture
def run(start):
    def finish(*command, typed="", code=0):
        with start(*command) as process:
            output, _ = process.communicate(typed)
        assert process.returncode == code, output
        return output

    return finish


def test_it_is_small(environment, run):
    listed = json.loads(run("pip", "--disable-pip-version-check", "list", "--format=json"))
    assert not {package["name"].lower() for package in listed} & LEFT_OUT
    assert installed_megabytes(environment) <= MOST_INSTALLED_MB


@pytest.mark.parametrize("name", TABLE_POLICIES)
def test_it_decides_as_torch_did(run, name):
    run("afa", "predict", f"policies/{name}", "cases.csv", "--out", "out.parquet")
    expected = pl.read_ndjson(f"policies/{name}.ndjson")
    assert_frame_equal(pl.read_parquet("out.parquet"), expected, check_dtypes=False, abs_tol=1e-5)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_it_reads_every_kind_of_table(run, suffix):
    cases = pl.read_csv("cases.csv")
    (cases.write_parquet if suffix == "parquet" else cases.write_excel)(f"cases.{suffix}")
    for kind in ("csv", suffix):
        run("afa", "predict", "policies/stage2", f"cases.{kind}", "--out", f"from-{kind}.csv")
    assert Path(f"from-{suffix}.csv").read_text() == Path("from-csv.csv").read_text()


def test_it_asks_serves_and_evaluates(run, start):
    assert "Decision: " in run("afa", "ask", "policies/refined", typed=":stop\n")

    with start("afa", "serve", "policies/refined", "--port", "0") as server:
        try:
            address = server.stdout.readline().split()[1]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                assert client.post("/next", json={}).json()["next"]["name"]
                assert client.get("/health").json()["status"] == "ok"
                route = client.get("/openapi.json").json()["paths"]["/batch"]["post"]
                example = route["requestBody"]["content"]["application/json"]["example"]
                assert len(client.post("/batch", json=example).json()["results"]) == 1
                assert "<html" in client.get("/").text
        finally:
            server.terminate()

    classes = json.loads(Path("policies/refined/schema.json").read_text())["classes"]
    cases = pl.read_csv("cases.csv")
    outcomes = pl.Series("seen", [classes[row % len(classes)] for row in range(len(cases))])
    cases.with_columns(outcomes).write_csv("labelled.csv")
    run("afa", "evaluate", "policies/refined", "labelled.csv", "--label", "seen", "--out", "check")
    assert "mean_spend" in json.loads(Path("check/metrics.json").read_text())
    pl.concat([cases.with_columns(outcomes)] * 3).write_csv("more.csv")
    run("afa", "recalibrate", "policies/refined", "more.csv", "--label", "seen", "--out", "new")


@pytest.mark.parametrize(
    "words",
    [
        "init study --dataset breast_cancer",
        "run",
        "ui",
        "schedule",
        "worker",
        "predict policies/images images.npz --out out.csv",
    ],
)
def test_a_command_that_needs_more_says_what_to_install(run, words):
    before = set(Path().iterdir())
    (message,) = run("afa", *words.split(), code=2).splitlines()
    assert ADVICE in message and set(Path().iterdir()) == before


def test_python_runs_a_policy_and_says_what_training_needs(run):
    script = """
import afa, warnings
warnings.simplefilter("ignore")  # about the table
print(afa.load("policies/dime").start().next_feature().name)
try:
    afa.fit("cases.csv", "ward", verbose=False)
except afa.InputError as error:
    print(error)
"""
    feature, message = run("python", "-c", script).splitlines()
    assert feature and ADVICE in message
