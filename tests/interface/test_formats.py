"""What each earlier format stored, from generated data, must open and behave as it did."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from ruamel.yaml import YAML

import afa
from afa.batch import predict
from afa.policy import method_of
from pipeline.cli import main
from pipeline.workspace.params import load_params
from tests.interface.surface import POLICY_KINDS
from tests.pipeline.sandbox import overrides

FIRST = ("stage2", "fixed_list", "refined", "exact_tree", "gdfs", "dime", "images")
RULES = ("rounds", "sensitivity", "number", "own_predictor")
POLICIES = {
    "format1": FIRST,
    "format2": FIRST,
    "format3": (*FIRST, *RULES, "eddi", "aaco", "dqn", "images_vit"),
}
POLICIES["format4"] = (*POLICIES["format3"], "student")
UNUSUAL = ("stopped_list", "one_round", "own_method", "gated", "images_cnn", "images_resnet18")
RARER = {
    "format3_rarer": UNUSUAL,
    "format3_kept_network": ("kept_network",),
    "format4_rarer": (
        *(*UNUSUAL, "kept_network", "flowchart", "two_step_list", "not_ordered"),
        *("lookahead", "many_classes", "refined_number"),
    ),
    "format4_textured": ("images_textured",),
    "format4_hospital": ("rules", "subgroups", "records", "recalibrated"),
}
TRUSTED = ["tests.interface.own.Cheapest", "tests.interface.own.Doubtful"]


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), folder, filter="data")
    return folder


@pytest.fixture(params=POLICIES)
def stored(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.mark.parametrize(
    ("stored", "name"),
    [(archive, name) for archive, names in (POLICIES | RARER).items() for name in names],
    indirect=["stored"],
)
def test_a_policy_buys_and_decides_as_it_did(stored, name):
    cases = stored / ("images.npz" if name.startswith("images") else "cases.csv")
    cases, results = (
        (stored / "stays.csv", stored / "results.csv") if name == "records" else (cases, None)
    )
    found = predict(afa.load(stored / "policies" / name, trusted=TRUSTED), cases, results=results)
    expected = pl.read_ndjson(stored / "policies" / f"{name}.ndjson")
    assert_frame_equal(found, expected, check_dtypes=False, abs_tol=1e-5, rel_tol=0)


def test_a_policy_keeps_its_targets(tmp_path):
    stored = unpack("format4_hospital", tmp_path)
    checked = afa.load(stored / "policies/subgroups").evaluate(stored / "cases.csv")
    assert checked["target"]["target"] == 0.7 and list(checked["subgroups"]) == ["smoker"]
    for name in ("rules", "recalibrated"):
        assert method_of(afa.load(stored / "policies" / name)).schema.mean_budget == 40


def test_a_pilots_log_is_judged_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack("format4_hospital", tmp_path))
    main(["evaluate", "policies/rules", "outcomes.csv", "--log", "pilot.jsonl", "--out", "again"])
    then, now = (json.loads(Path(out, "metrics.json").read_text()) for out in ("pilot", "again"))
    for key in ("cases", "confusion"):
        assert now[key] == then[key]
    for key in ("tests", "cases", "unfinished", "overridden", "damaged"):
        assert now["pilot"][key] == then["pilot"][key]


def test_every_kind_of_part_that_a_policy_can_hold_has_a_sample(tmp_path):
    files = [
        f for name in POLICIES | RARER for f in unpack(name, tmp_path / name).rglob("parts.json")
    ]
    sampled = {part["kind"] for file in files for part in json.loads(file.read_bytes())}
    assert sampled == POLICY_KINDS


def test_a_kept_network_is_saved_again_without_the_classes_that_it_is_made_of(tmp_path):
    old = unpack("format3_kept_network", tmp_path)
    policy = afa.load(old / "policies/kept_network", trusted=TRUSTED)
    policy.save(tmp_path / "again")

    stored = (tmp_path / "again/arrays.safetensors").read_bytes()
    assert set(re.findall(rb'"__module__": "(afa[\w.]*)"', stored)) == {
        b"afa.storage.parts",
        b"afa.selectors.own_method",
    }
    again = afa.load(tmp_path / "again", trusted=TRUSTED)
    assert_frame_equal(predict(again, old / "cases.csv"), predict(policy, old / "cases.csv"))
    with pytest.raises(afa.InputError, match="Doubtful"):
        afa.load(old / "policies/kept_network")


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
    loaded = load_params(stored / "params.yaml").model_dump(mode="json")
    assert set(overrides(written)) <= set(overrides(loaded))
