"""A policy that was trained on records: in a workspace, in batches, and in a live case."""

import json

import numpy as np
import polars as pl
import pytest

import afa
from afa.core.errors import InputError
from afa.policy import method_of
from afa.running.monitoring import review
from afa.running.validating import read_labelled
from pipeline.cli import main
from pipeline.workspace.params import load_params
from tests.reading.records.samples import PRICES, hospital, in_order, read
from tests.toy import TINY

pytestmark = pytest.mark.slow

CASES, RESULTS = hospital(120, first=[("lactate", 2, 3, 4), ("lactate", 6, 30, 31)])
TIMES = {"at": ["12h", "24h"], "window": "12h"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    options = {"method": "fixed_list", "params": TINY, "verbose": False}
    policy = afa.fit(CASES, "outcome", results=RESULTS, prices=PRICES, **TIMES, **options)
    policy.save(folder / "policy")
    for name, table in (("cases", CASES), ("results", RESULTS), ("prices", PRICES)):
        table.write_csv(folder / f"{name}.csv")
    return afa.load(folder / "policy"), folder


def test_new_records_are_read_as_those_of_training(trained):
    found = read_labelled(method_of(trained[0]), CASES, results=RESULTS).cases.as_recorded
    expected = in_order(read(CASES, RESULTS, **TIMES)[0])
    for name in ("values", "labels", "billed"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert len(np.unique(found.groups)) == 120


def test_one_case_is_decided_as_in_a_batch_and_as_a_live_case(trained):
    policy, _ = trained
    batch = policy.predict(CASES, confidence=1, results=RESULTS)
    one = CASES[:1].drop("outcome", "discharged_at").to_pandas().set_axis(["bed 4"])
    alone = policy.predict(one, confidence=1, results=RESULTS.filter(stay_id=0))

    chart = {"lactate (last)": "2 mmol/L", "lactate (hours ago)": 21, "lactate": 6}
    chart |= {"hours since start": 24, "age": CASES["age"][0]}
    case = policy.start(confidence=1)
    while feature := case.next_feature():
        case.observe({name: chart.get(name) for name in feature.columns})

    assert batch.select("case", "stay_id", "hours since start")[:3].rows() == [
        (0, "0", 12),
        (0, "0", 24),
        (1, "1", 12),
    ]
    assert list(alone.index) == ["bed 4", "bed 4"]
    assert list(alone["probability_ill"]) == pytest.approx(batch["probability_ill"][:2], abs=1e-6)
    assert case.probabilities["ill"] == pytest.approx(batch["probability_ill"][1], abs=1e-5)


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        (None, "--results"),
        (RESULTS.drop("reported"), "reported"),
        (RESULTS.with_columns(unit=pl.lit("mg/dL")), "mg/dL"),
    ],
)
def test_records_that_would_be_misread_are_refused(trained, results, cause):
    with pytest.raises(InputError, match=cause):
        trained[0].predict(CASES, results=results)


def test_a_policy_for_plain_tables_takes_no_results(policy):
    with pytest.raises(InputError, match="--results"):
        policy.predict(CASES, results=RESULTS)


def test_the_commands_take_results(trained, monkeypatch):
    monkeypatch.chdir(folder := trained[1])
    given = ["policy", "cases.csv", "--results", "results.csv", "--out"]

    assert main(["predict", *given, "decisions.csv"]) == 0
    assert main(["evaluate", *given, "checked"]) == 0
    assert main(["predict", *given, "results.csv"]) != 0

    assert len(pl.read_csv(folder / "decisions.csv")) == 240
    cases = in_order(read(CASES, RESULTS, **TIMES)[0])
    seen = cases.groups[method_of(trained[0]).profile.seen(cases.values)]
    billed = cases.billed[~np.isin(cases.groups, seen)].mean()  # practice is judged on new patients
    figures = json.loads((folder / "checked/metrics.json").read_text())
    assert figures["current_practice"]["mean_spend"]["value"] == pytest.approx(billed)


def test_a_workspace_follows_the_results(trained, tmp_path, capsys):
    files = {key: str(trained[1] / f"{key}.csv") for key in ("cases", "results", "prices")}
    words = ["--data", files["cases"], "--results", files["results"], "--prices", files["prices"]]
    words += ["--label", "outcome", "--start", "admitted", "--at", "12h", "24:00", "--window", "12"]

    assert main(["init", str(tmp_path), *words, "--headings", "end=discharged_at"]) == 0

    spec = load_params(tmp_path / "params.yaml").datasets["cases"]
    assert files["results"] in spec.input_files()
    assert (spec.at, spec.headings) == (("12h", "24:00"), {"end": "discharged_at"})
    assert "'lactate (last)': numeric" in capsys.readouterr().out


def test_it_is_recalibrated_on_records_and_watched_by_them(trained):
    cases = CASES.with_columns(pl.col("age") + 1)  # so that they are no training rows
    new = trained[0].recalibrate(cases, results=RESULTS)
    assert new.evaluate(cases, results=RESULTS)["trained_on"] > len(cases)
    _, period = review(method_of(new), new.name, cases.drop("outcome"), 12, results=RESULTS)
    assert not period.faults and period.figures["outcomes"] == 0
