"""`policy.recalibrate` and `afa recalibrate`."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import afa
from afa.choosing import recalibration
from afa.core.dataset import Cases
from afa.core.layouts import Column
from afa.core.schema import Subgroups
from afa.core.stop_rules import SensitivityRule
from afa.models.calibration import calibrated_on
from afa.models.cross_fitting import Candidate
from afa.policy import id_of, method_of
from afa.storage.policy_folder import policy_id
from pipeline.cli import main
from tests import toy
from tests.evaluation.validation.samples import clinic
from tests.interface.test_formats import TRUSTED, unpack

RULE = SensitivityRule(1, threshold=0.5, width=3.0, budget=13, early_from=0.0, promised=0.9)


def site(count, seed=0, shift=-1.5):
    """For the handmade policy, where illness is rarer and results say half as much."""
    random = np.random.default_rng(seed + 1)
    left, right, noise = random.normal(size=(3, count)).round(3)
    west = random.random(count) < 0.5
    ill = random.random(count) < expit(3 * np.where(west, right, left) + shift)
    cells = {"route": np.where(west, "west", "east"), "left": left, "right": right, "noise": noise}
    cells |= {"smoker": noise > 0, "age": random.integers(40, 90, count)}
    return pl.DataFrame(cells | {"state": np.where(ill, "ill", "well")})


def promising(**fields):
    method = method_of(clinic(positive=1, sensitivity=0.9, **fields)[0])
    return afa.Policy(method.stopping(sensitivity=RULE, budget=13), "stage2")


def by_smoking():
    return promising(by=(Subgroups(Column("smoker", "yes_no"), ("false", "true")),))


def thrifty(amount, **fields):
    return clinic(mean_budget=amount, **fields)[0]


def test_probabilities_and_the_drift_reference_fit_the_new_site_and_the_old_policy_stays():
    old, trained, _ = clinic()
    later, before = site(2000, seed=1), id_of(old)
    new = old.recalibrate(site(400))
    was, now = old.evaluate(later), new.evaluate(later)
    assert was["observed_to_expected"]["high"] < 0.8 and was["calibration_slope"]["high"] < 0.6
    assert now["observed_to_expected"]["value"] == pytest.approx(1, abs=0.12)
    assert now["calibration_slope"]["value"] == pytest.approx(1, abs=0.25)
    assert was["columns"]["age"]["moved_values"] and not now["columns"]["age"]["moved_values"]
    assert method_of(new).recalibrated_from == before == id_of(old) != id_of(new)
    assert new.curves["method"].unique().to_list() == ["stage2"]
    # Neither the training rows nor these can pass for an independent check.
    assert new.evaluate(trained)["trained_on"] > 300 < new.evaluate(site(400))["trained_on"]


def test_a_small_table_moves_many_classes_less_than_a_large_one():
    schema, moved = toy.plain_schema(1, 1, classes=4), []
    for repeats in (1, 100):
        labels = np.tile([0] * 6 + [1] * 3 + [2], repeats)
        cases = Cases(np.arange(len(labels)), labels[:, None], labels)
        stated, weights = np.full((len(cases), 1, 4), 0.25), np.ones((len(cases), 1))
        found = calibrated_on(Candidate(schema, None, None), stated, weights, cases, True)
        moved.append(np.exp(found.predictor.offsets) / np.exp(found.predictor.offsets).sum())
    assert moved[1] == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.015)
    assert 0.3 < moved[0][0] < 0.5 and moved[0][3] > 0.1


def test_the_promise_holds_again_and_its_cases_fit_nothing_else(monkeypatch):
    old, later = promising(), site(4000, seed=99, shift=1)

    def caught(policy):
        return (policy.predict(later.filter(state="ill"))["decision"] == "ill").mean()

    assert caught(old) < 0.85
    assert sum(caught(old.recalibrate(site(200, s, shift=1))) >= 0.9 for s in range(4)) >= 3

    split, table = recalibration._split, site(200, shift=1)
    first = method_of(old.recalibrate(table))

    def scrambled(method, cases):
        dataset = split(method, cases)
        kept = replace(dataset.validation, values=dataset.validation.values / 2)
        return replace(dataset, validation=kept)

    monkeypatch.setattr(recalibration, "_split", scrambled)
    second = method_of(old.recalibrate(table))
    assert first.predictor.power == second.predictor.power
    assert first.threshold != second.threshold


def test_the_promise_is_renewed_in_the_subgroup_that_is_harder_to_catch():
    few = pl.col("noise") > 0.8

    def harder(table):
        return table.with_columns(pl.col("left", "right") - 2 * few, smoker=few)

    later = harder(site(4000, seed=1)).filter("smoker", state="ill")
    new = [
        old.recalibrate(harder(site(900)), allow=["left", "right"])
        for old in (promising(), by_smoking())
    ]
    pooled, each = ((one.predict(later)["decision"] == "ill").mean() for one in new)
    assert pooled < 0.9 <= each


@pytest.mark.parametrize("fields", [{}, {"penalties": ((0, 100), (300, 0))}, {"sensitivity": 0.9}])
def test_a_mean_budget_is_kept_at_the_new_site(fields):
    old = promising(mean_budget=10) if "sensitivity" in fields else thrifty(10, **fields)
    later = site(1000, seed=1)
    assert old.recalibrate(site(300)).predict(later)["spent"].mean() <= 10
    assert old.predict(later)["spent"].mean() > 10


def test_where_nearly_everyone_is_ill_a_confidence_does_not_stop_all_untested():
    method = method_of(clinic()[0]).stopping(level=0.8)
    new = afa.Policy(method, "stage2").recalibrate(site(400, shift=4))
    assert new.evaluate(site(1000, seed=1, shift=4))["auroc"]["value"] > 0.85


@pytest.mark.parametrize(
    ("policy", "table", "cause"),
    [
        (promising, lambda: site(80), "39 patients"),
        (by_smoking, lambda: site(400).with_columns(smoker=pl.col("noise") > 1.5), "true.*smoker"),
        (promising, lambda: pl.concat([site(40).with_row_index("patient_id", 1000)] * 9), "39 pat"),
        (lambda: clinic()[0], lambda: site(20), "has 20"),
        (lambda: clinic()[0], lambda: site(300).filter(state="ill"), "more than one outcome"),
        (lambda: clinic()[0], lambda: site(300).drop("state"), "--label"),
        (lambda: clinic()[0], lambda: clinic()[1].drop_nulls(), "not learned from"),
    ],
)
def test_a_table_that_cannot_bear_it_is_refused(policy, table, cause):
    with pytest.raises(afa.InputError, match=cause):
        policy().recalibrate(table())


def ward(schema, count, seed):
    """For the stored samples, with fewer ill or with higher numbers than they have seen."""
    cases = toy.clinic(count * 2, seed).train
    table = pl.DataFrame(cases.values.round(3), [c.name for c in toy.clinic(9).schema.columns])
    table = table.fill_nan(None).with_columns(pl.col("ward").replace_strict([0, 1, 2], list("abc")))
    if schema.numbers:
        return table.with_columns(y=pl.col("sodium") + pl.col("age") / 2 + cases.labels + 0.5)
    ill = cases.labels * (np.random.default_rng(seed).random(len(cases)) < 0.6)
    return table.with_columns(pl.Series(schema.label, np.array(schema.classes)[ill]))


@pytest.mark.parametrize(
    ("archive", "name"),
    [
        ("format1", "refined"),
        ("format2", "exact_tree"),
        ("format3", "number"),
        ("format3", "sensitivity"),
        ("format3", "rounds"),
        ("format4_rarer", "not_ordered"),
    ],
)
def test_the_command_repairs_stored_policies(tmp_path, monkeypatch, archive, name):
    monkeypatch.setattr("afa.stopping.training.SEQUENCES", 300)
    folder, out = unpack(archive, tmp_path) / "policies" / name, tmp_path / "new"
    old, before = afa.load(folder, trusted=TRUSTED), policy_id(folder)
    schema = method_of(old).schema
    ward(schema, 200, seed=5).write_csv(table := tmp_path / "ward.csv")
    table.chmod(0o600)
    assert not main(["recalibrate", str(folder), str(table), "--out", str(out)])
    assert json.loads((out / "policy.json").read_text())["recalibrated_from"] == before
    assert id_of(afa.load(folder)) == before and not out.stat().st_mode & 0o077

    found = afa.load(out).evaluate(ward(schema, 400, seed=6))
    if schema.numbers:
        assert abs(found["bias"]["value"]) < 0.15 and 0.85 < found["coverage"]["value"] < 0.95
    else:
        assert found["observed_to_expected"]["value"] == pytest.approx(1, abs=0.2)


def test_the_command_replaces_no_policy_and_names_the_way_out(tmp_path, capsys):
    policies = unpack("format4_rarer", tmp_path) / "policies"
    (tmp_path / "link").symlink_to(policies / "gated")
    for name, out, cause in [
        ("gated", "link", "--out"),
        ("gated", "link/inner", "--out"),
        ("gated", "policies/one_round", "--out"),
        ("flowchart", "new", "flowchart"),
    ]:
        words = [policies / name, tmp_path / "cases.csv", "--out", tmp_path / out]
        assert main(["recalibrate", *map(str, words)]) and cause in capsys.readouterr().err
