"""What each earlier format stored, from generated data, must open and behave as it did."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ruamel.yaml import YAML

import afa
from afa.batch import predict
from pipeline.cli import main
from pipeline.workspace.params import load_params

FIRST = ("stage2", "fixed_list", "refined", "exact_tree", "gdfs", "dime", "images")
RULES = ("rounds", "sensitivity", "number", "own_predictor")
POLICIES = {
    "format1": FIRST,
    "format2": FIRST,
    "format3": (*FIRST, *RULES, "eddi", "aaco", "dqn", "images_vit"),
}


@pytest.fixture(params=POLICIES)
def stored(request, tmp_path):
    archive = Path(__file__).with_name(f"{request.param}.tar.xz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize(
    ("stored", "name"),
    [(archive, name) for archive, names in POLICIES.items() for name in names],
    indirect=["stored"],
)
def test_a_policy_buys_and_decides_as_it_did(stored, name):
    cases = stored / ("images.npz" if name.startswith("images") else "cases.csv")
    results = predict(afa.load(stored / "policies" / name), cases)
    expected = pl.read_ndjson(stored / "policies" / f"{name}.ndjson")
    assert_frame_equal(results, expected, check_dtypes=False, abs_tol=1e-5, rel_tol=0)


def test_a_study_goes_on_from_its_ledger(stored, monkeypatch):
    monkeypatch.chdir(stored)
    table, ledger = Path("study.csv"), Path("study.ledger.json")
    paid = json.loads(ledger.read_text())["paid"]
    table.write_text(table.read_text().replace("P3,1,,", "P3,1,,yes"))
    main(["budgeted", "next", "study.csv"])
    asked = {"case": "p3", "feature": "cough", "price": 1}
    assert json.loads(ledger.read_text())["paid"] == [*paid, asked]


def test_a_workspace_keeps_its_settings(stored):
    written = YAML(typ="safe").load(stored / "params.yaml")
    loaded = load_params(stored / "params.yaml")
    for stage, kind in (("stage2", "tables"), ("refine", "images")):
        assert getattr(getattr(loaded, stage), kind).model_dump() == written[stage][kind]
