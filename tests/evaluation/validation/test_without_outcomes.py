"""A table without outcomes gives drift, spend and decision rates, and says so."""

import json

import polars as pl
import pytest

import afa
from pipeline.cli import main
from tests.evaluation.validation.samples import clinic
from tests.interface.test_formats import unpack


@pytest.mark.parametrize("hide", [lambda t: t.drop("state"), lambda t: t.with_columns(state=None)])
def test_the_rates_are_those_of_predict_and_nothing_needs_an_outcome(hide):
    policy, _, table = clinic()
    table = table.with_columns(pl.col("noise").cast(float) + 1)
    with pytest.warns(UserWarning, match=r"state.*--label"):
        found = policy.evaluate(hide(table), by="route")
    decided, labelled = policy.predict(table), policy.evaluate(table)
    assert found["flagged"]["value"] == (decided["decision"] == "ill").mean()
    assert found["mean_spend"]["value"] == pytest.approx(decided["spent"].mean())
    assert found["flagged"] == labelled["flagged"] and found["label"] is None
    assert [flag["kind"] for flag in found["flags"]] == ["no_outcomes", "moved_range"]
    assert not {"auroc", "accuracy"} & {*found, *found["subgroups"]["route"]["west"]}
    assert "mean_spend" in found._repr_html_()
    with pytest.raises(afa.InputError, match="outcomes"):
        found.plot()


def test_a_label_that_is_misspelt_or_named_in_vain_is_refused():
    policy, _, table = clinic()
    with pytest.raises(afa.InputError, match=r"--label.*'staet'"):
        policy.evaluate(table.rename({"state": "staet"}))
    with pytest.raises(afa.InputError, match="'outcome'"):
        policy.evaluate(table, label="outcome")


@pytest.mark.parametrize(
    ("archive", "name", "figure"),
    [("format3", "number", "mean_prediction"), ("format4_rarer", "not_ordered", "flagged")],
)
def test_the_command_writes_a_page_that_claims_no_accuracy(tmp_path, capsys, archive, name, figure):
    policy, out = unpack(archive, tmp_path) / "policies" / name, tmp_path / "out"
    label = json.loads((policy / "schema.json").read_text())["label"]
    pl.read_csv(tmp_path / "cases.csv").drop(label, strict=False).write_csv(tmp_path / "new.csv")
    assert not main(["evaluate", str(policy), str(tmp_path / "new.csv"), "--out", str(out)])
    assert json.loads((out / "metrics.json").read_text())[figure]["value"] is not None
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "--label" in text and "ensitivity" not in text and "RMSE" not in text
