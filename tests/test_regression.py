import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import afa
from afa.choosing.settings import EvaluateSettings
from afa.graph import run_steps
from afa.models.tables.objectives import Spread
from afa.models.training import Run
from afa.reading.table_dataset import dataset_from_table
from afa.steps.select import choose
from pipeline import cli
from pipeline.report.page import Chapter
from tests import toy
from tests.evaluation.handmade import evaluator_of
from tests.pipeline.report.test_report import page_of

pytestmark = pytest.mark.slow

PRICES = pl.DataFrame({"column": ["ward", "left", "right", "noise"], "price": [1, 10, 10, 5]})
LEARNING = toy.TINY | {
    "classifier": {"width": 16, "trees": 20, "held_out_cases": 300},
    "refine": {},
}


def stays(count=900, seed=0):
    """The ward says which marker matters, and the east ward's stays vary far more."""
    random = np.random.default_rng(seed)
    east, (left, right, noise, luck) = random.random(count) < 0.5, random.normal(size=(4, count))
    days = 20 + np.where(east, 5 * left + 3 * luck, 5 * right + luck)
    ward = np.where(east, "east", "west")
    return pl.DataFrame({"ward": ward, "left": left, "right": right, "noise": noise, "days": days})


@pytest.fixture(scope="module")
def policy():
    return afa.fit(stays(), "days", prices=PRICES, budget=21, params=LEARNING, verbose=False)


def test_it_adapts_and_its_intervals_hold_narrow_and_stop_a_case(policy):
    new = stays(3000, seed=1)
    widths = []
    for limits in ({"budget": 0}, {"budget": 11}, {"budget": 21}, {"width": 8}):
        found = policy.predict(new, **limits)
        assert 0.86 < new["days"].is_between(found["low"], found["high"]).mean() < 0.95
        widths.append((found["high"] - found["low"]).mean())
    assert widths[1] < 0.55 * widths[0]
    assert policy.evaluate(new, budget=11)["r2"]["value"] > 0.7  # no list of two gets past 0.45
    early = found.filter(pl.col("spent") <= 11)  # so not for want of money
    assert len(early) > 500 and (early["high"] - early["low"]).max() <= 8.001


def test_with_a_price_for_errors_it_buys_the_marker_that_pays():
    options = {"prices": PRICES, "error_price": 8, "params": LEARNING, "verbose": False}
    found = afa.fit(stays(), "days", **options).evaluate(stays(2000, seed=1))
    assert found["mean_cost"]["value"] < 28  # no purchase costs 35, and any list about as much


def test_a_live_case_agrees_with_the_batch_after_saving(policy, tmp_path):
    policy.save(tmp_path / "policy")
    chart = stays(1, seed=2)
    case, (row,) = (
        afa.load(tmp_path / "policy").start(width=9),
        policy.predict(chart, width=9).to_dicts(),
    )
    while feature := case.next_feature():
        case.observe({column: chart[column][0] for column in feature.columns})
    assert [case.decision, *case.interval] == pytest.approx(
        [row[k] for k in ("prediction", "low", "high")], abs=1e-3
    )
    assert case.probabilities == {} and case.steps[-1].prediction == case.decision
    assert f"it lies from {row['low']:.1f} to {row['high']:.1f}" in case.reason
    assert case.reason.moves[-1].after == case.decision


def test_evaluation_agrees_with_scikit_learn_and_flags_what_is_wrong(policy, tmp_path):
    new = stays(1500, seed=3)
    found, predicted = policy.evaluate(new, by="ward"), policy.predict(new)["prediction"]
    for name, score in {
        "r2": metrics.r2_score,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }.items():
        assert found[name]["value"] == pytest.approx(score(new["days"], predicted), rel=1e-5)
        assert found[name]["low"] < found[name]["value"] < found[name]["high"]
    assert found["subgroups"]["ward"]["east"]["flags"] == ["worse_subgroup"]
    assert found.curves["score"][-1] == pytest.approx(found["r2"]["value"], rel=1e-5)

    policy.save(tmp_path / "policy")
    new.with_columns(pl.col("days") + 4).write_csv(
        tmp_path / "later.csv", separator=";", decimal_comma=True
    )
    words = [
        "evaluate",
        tmp_path / "policy",
        tmp_path / "later.csv",
        "--by",
        "ward",
        "--out",
        tmp_path / "out",
    ]
    assert not cli.main(list(map(str, words)))
    page = (tmp_path / "out/report.html").read_text()
    assert "predictions are too low" in page and "intervals are too narrow" in page
    assert json.loads((tmp_path / "out/metrics.json").read_text())["bias"]["high"] < -3


@pytest.mark.parametrize("options", [{"error_price": 8, "rounds": 2}, {"width": 8}])
def test_a_run_is_scored_traced_and_reported(options, tmp_path):
    table = stays(300).with_columns(noise=pl.when(pl.col("days") < 24).then("noise"))
    dataset, _ = dataset_from_table(table, "days", prices=PRICES, **options)
    results = run_steps(dataset, toy.settings(toy.TINY), Run())
    choice = choose(dataset, results, EvaluateSettings(draws=100), 0)
    evaluator = evaluator_of(choice, results["classifier"])
    evaluation = evaluator.evaluate(tmp_path / "traces.parquet")
    traces = pl.read_parquet(tmp_path / "traces.parquet")
    assert traces.columns[5:] == ["label", "prediction", "low", "high", "round"]
    last = traces.filter(method="refined").group_by("case").last()
    figures = evaluation.methods["refined"].figures
    assert figures["final_score"] == pytest.approx(
        metrics.r2_score(last["label"], last["prediction"])
    )
    assert figures["coverage"] == last["label"].is_between(last["low"], last["high"]).mean()
    assert figures["mean_spent"] < 25  # everything costs 26
    if "error_price" in options:
        assert figures["mean_cost"].value == pytest.approx(
            figures["mean_spent"] + 8 * figures["mae"]
        )
    page = page_of(Chapter("stays", {0: evaluation}))
    assert all(words in page for words in ("RMSE", "R²", "90% interval", "Mean days"))
    assert "Wrong decisions" not in page and "% confidence" not in page


@pytest.mark.parametrize(
    ("labels", "task", "found"),
    [
        (np.arange(600) % 7, None, "classification"),
        (np.arange(600) % 150, "classification", "classification"),
        (np.arange(600) % 7, "regression", "regression"),
        (np.arange(600) / 7, None, "regression"),
        ([f"{n},5" for n in range(600)], None, "regression"),
        ([*range(40), *[None] * 560], None, "regression"),
    ],
)
def test_the_label_settles_the_task_unless_it_is_given(labels, task, found):
    dataset, notes = dataset_from_table(
        stays(600).with_columns(days=pl.Series(labels)), "days", task=task
    )
    assert dataset.schema.task.name == found and f"Task: {found}." in notes


def test_test_rows_have_no_say_in_the_levels():
    table = stays(300)
    dataset, _ = dataset_from_table(table, "days")
    tested = pl.int_range(pl.len()).is_in(dataset.test.ids.tolist())
    changed = table.with_columns(days=pl.col("days") + 100 * tested)
    assert dataset_from_table(changed, "days")[0].schema == dataset.schema


def test_neither_the_notes_nor_the_schema_hold_the_longest_or_shortest_stay():
    table = stays(300).with_columns(pl.col("days").round())
    dataset, notes = dataset_from_table(table, "days", task="regression")
    days, numbers = dataset.development.numbers, dataset.schema.numbers
    assert numbers.least < days.min() and days.max() < numbers.most
    (note,) = [note for note in notes if note.startswith("Label")]
    shown = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", note)]
    assert shown == pytest.approx([days.mean(), days.std()], abs=0.1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 0.9), st.floats(0.5, 3), st.floats(0, 1.5))
def test_any_label_gets_levels_whose_mean_is_the_prediction(seed, zeros, skew, error):
    random = np.random.default_rng(seed)
    days = (random.lognormal(0, skew, 200) * (random.random(200) > zeros)).round(seed % 3)
    dataset, _ = dataset_from_table(stays(200).with_columns(days=days), "days", task="regression")
    numbers, cases = dataset.schema.numbers, dataset.development
    assert numbers.mean == pytest.approx(cases.numbers.mean())
    assert numbers.deviation == pytest.approx(cases.numbers.std())
    assert np.bincount(cases.labels) / len(cases) == pytest.approx(numbers.shares)
    wanted = np.linspace(numbers.positions[0], numbers.positions[-1], 9)
    assert Spread(dataset.schema, error).around(wanted) @ numbers.positions == pytest.approx(
        wanted, abs=5e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalties": PRICES}, "`penalties` is for classes"),
        ({"positive": 1, "sensitivity": 0.9}, "`positive` is for classes"),
        ({"method": "exact_tree"}, "it decides a class"),
        ({"width": -1}, "width.*-1"),
        ({"task": "ranking"}, "task.*regression.*ranking"),
        ({"label": "ward", "error_price": 3}, "`error_price` is for a label that is a number"),
        ({"label": "ward", "task": "regression"}, "must be a number"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(afa.InputError, match=message):
        afa.fit(stays(100), **{"label": "days"} | options, params=toy.TINY, verbose=False)


def test_commands_for_classes_refuse_a_number(policy, tmp_path, capsys):
    policy.save(folder := tmp_path / "policy")
    stays(300).write_csv(table := tmp_path / "stays.csv")
    for words, message in [
        (["protocol", folder, "--out", tmp_path / "a.html"], "predicts a number"),
        (["predict", folder, table, "--confidence", 0.9, "--out", tmp_path / "a.csv"], "width"),
        (["budgeted", "tree", "--data", table, "--label", "days"], "an exact tree decides a class"),
    ]:
        assert cli.main(list(map(str, words))) and message in capsys.readouterr().err
