import json
from dataclasses import replace

import polars as pl
import pytest
from sklearn import metrics

from afa import InputError
from afa.batch import predict
from afa.core.stop_rules import SensitivityRule
from afa.policy import method_of
from afa.running.limits import SensitivityWarning
from tests.evaluation.validation.samples import clinic, validated

UNDEFINED = {"value": None, "low": None, "high": None}


def validate(policy, table, **options):
    return validated(method_of(policy), table, **options)


@pytest.fixture(scope="module")
def case():
    return clinic()


def kinds(found):
    return [flag.kind for flag in found.flags]


@pytest.mark.parametrize("budget", [None, 13, 0])
def test_the_figures_are_those_of_what_predict_decides(budget):
    policy, _, table = clinic(penalties=((0, 100), (900, 0)))
    found = validate(policy, table, by=["route", "age"], budget=budget).metrics()
    rows = table.hstack(predict(policy, table, budget))
    west = rows.filter(route="west")
    for figures, part in [(found, rows), (found["subgroups"]["route"]["west"], west)]:
        ill, flagged = part["state"] == "ill", part["decision"] == "ill"
        expected = {
            "auroc": metrics.roc_auc_score(ill, part["probability_ill"]),
            "sensitivity": metrics.recall_score(ill, flagged),
            "specificity": metrics.recall_score(~ill, ~flagged),
            "brier": metrics.brier_score_loss(ill, part["probability_ill"]),
            "mean_spend": part["spent"].mean(),
        }
        assert {key: figures[key]["value"] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert found["threshold"] == pytest.approx(0.1)
    assert sum(each["cases"] for each in found["subgroups"]["age"].values()) == len(table)


def test_labels_are_matched_as_in_training_and_empty_ones_are_counted(case):
    policy, _, table = case
    typed = table.with_columns(pl.col("state").str.to_uppercase() + " ").rename(
        {"state": "Outcome"}
    )
    blank = typed[:3].with_columns(Outcome=pl.Series([None, "", "NA"]), left=pl.lit("oops"))
    found = validate(policy, pl.concat([blank, typed]), label="outcome")
    assert found.unlabelled == 3
    assert found.overall.figures == validate(policy, table).overall.figures


@pytest.mark.parametrize("rows", [1, 50])
def test_one_class_leaves_out_what_it_cannot_define(case, rows):
    policy, _, table = case
    found = validate(policy, table.filter(state="well")[:rows], by="route")
    figures = json.loads(json.dumps(found.metrics(), allow_nan=False))
    assert figures["auroc"] == figures["sensitivity"] == UNDEFINED
    assert 0 <= figures["specificity"]["low"] < figures["specificity"]["high"] <= 1
    assert "absent_class" in kinds(found)


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda t: t.drop("state"), {}, "'state'.*--label"),
        (lambda t: t.drop("left"), {}, "'left'"),
        (lambda t: t.with_columns(state=None), {}, "'state'.*empty"),
        (lambda t: t.with_columns(t["state"].clone().scatter(4, "il")), {}, "row 5: 'il'"),
        (lambda t: t, {"label": "smoker"}, "'smoker'.*label"),
        (lambda t: t, {"by": ["state"]}, "'state'.*label"),
        (lambda t: t, {"by": ["rout"]}, "'route'"),
        (lambda t: t, {"budget": -1}, "budget.*-1"),
    ],
)
def test_bad_input_is_named(case, change, options, message):
    policy, _, table = case
    with pytest.raises(InputError, match=message):
        validate(policy, change(table), **options)


def test_a_category_that_training_never_saw_is_a_subgroup(case):
    policy, _, table = case
    found = validate(
        policy,
        table.with_columns(pl.col("route").replace("west", "north")),
        by="route",
        allow="route",
    )
    assert list(found.subgroups["route"]) == ["east", "north", "(empty)"]
    assert any("'route'" in note for note in found.notes)


def test_training_rows_are_counted_and_the_others_measured_apart(case):
    policy, old, new = case
    clean, mixed = validate(policy, new), validate(policy, pl.concat([new, old[:100]]))
    assert clean.trained_on == 0 and clean.new_rows is None and clean.flags == []
    assert 90 <= mixed.trained_on <= 100 and kinds(mixed)[0] == "trained_on"
    assert mixed.new_rows.cases == 500 - mixed.trained_on


def test_patients_are_found_or_named_and_their_rows_count_once(case):
    policy, old, new = case
    once = validate(policy, new).overall.figures["auroc"]
    visits = pl.concat([new.with_row_index("patient_id", 1000)] * 10)
    renamed = visits.rename({"patient_id": "who"})
    method = method_of(policy)
    grouped = replace(method, schema=replace(method.schema, group="who"))
    for found in (
        validate(policy, visits),
        validate(policy, renamed, group="who"),
        validated(grouped, renamed),
    ):
        assert (found.overall.cases, found.overall.groups) == (4000, 400)
        assert found.overall.figures["auroc"].low == pytest.approx(once.low, abs=1e-3)

    returning = pl.concat([old[:50], new]).with_columns(patient_id=pl.int_range(450) % 400)
    assert validate(policy, returning).trained_on > 90


def test_no_name_or_value_of_one_patient_is_reported(case):
    policy, _, table = case
    table = table[:20].with_columns(
        ward=pl.Series(["Quimby", *["general"] * 19]),
        route=pl.Series(["Zanzibar", *table["route"][1:20]]),
        age=pl.Series([271_828.0, *table["age"][1:20].cast(float)]),
    )
    found = validate(policy, table, by=["ward", "route", "age"])
    text = json.dumps(found.metrics())
    assert not any(word in text for word in ("Quimby", "Zanzibar", "271828", "271,828"))
    assert list(found.subgroups["ward"]) == ["general"]
    assert found.columns["age"].table.quantiles is None


def test_a_column_in_other_units_is_refused_and_if_allowed_is_flagged(case):
    policy, _, table = case
    table = table.with_columns(pl.col("noise").cast(float) * 18)
    with pytest.raises(InputError, match="'noise'"):
        validate(policy, table)
    found = validate(policy, table, allow=["noise"])
    assert [(flag.kind, flag.column) for flag in found.flags] == [("moved_range", "noise")]
    assert [name for name, column in found.columns.items() if column.moved] == ["noise"]


def test_a_policy_is_judged_at_its_own_operating_point():
    policy, _, table = clinic(positive=1, sensitivity=0.9)
    rule = SensitivityRule(
        positive=1, threshold=-4.0, width=9.0, budget=13, early_from=0.0, promised=0.9
    )
    method = method_of(policy).stopping(sensitivity=rule, budget=13)
    found = validated(method, table)
    assert (found.budget, found.target.verdict) == (13, "met")
    assert found.threshold == pytest.approx(0.018, abs=1e-3)
    assert validate(policy, table, budget=13).target.verdict != "met"
    with pytest.warns(SensitivityWarning):
        assert "budget of 1;" in validated(method, table, budget=1).target.message
