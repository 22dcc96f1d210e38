"""Current practice and existing scores, beside the policy."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import afa
from afa.core.dataset import SPLITS
from afa.core.layouts import Column
from afa.metrics.existing_scores import fit_rule, run_score
from afa.metrics.intervals import Interval
from afa.metrics.practice import run_practice
from afa.policy import method_of
from afa.steps.select import chosen_policy, selection
from pipeline.report import validation as validation_page
from pipeline.report.evidence import Evidence
from tests.evaluation.handmade import Belief, choice_of, evaluate, methods, routed
from tests.evaluation.validation.samples import as_table, validated
from tests.pipeline.report.test_report import MARKUP, Chapter, page_of
from tests.toy import TINY

PENALTIES = ((0, 100), (400, 0))


def changed(dataset, change, **schema_fields):
    splits = {split: change(getattr(dataset, split)) for split in SPLITS}
    return replace(dataset, schema=replace(dataset.schema, **schema_fields), **splits)


def habitual(count=300, **schema_fields):
    """Clinicians order `left` for all, `right` for every other case, and never the panel."""

    def with_gaps(cases):
        filled = np.zeros(cases.values.shape, dtype=bool)
        filled[:, 3:5], filled[::2, 2] = True, True
        return replace(cases, filled=filled)

    names = ("route", "left", "right", "noise")
    return changed(routed(count), with_gaps, not_ordered=names, **schema_fields)


def scored(dataset, name="risk"):
    """A score that falls with the risk, and that a fifth of the cases lack."""

    def with_score(cases):
        scores = -cases.values[:, [1]].astype(np.float64)
        scores[::5] = np.nan
        return replace(cases, scores=scores)

    return changed(dataset, with_score, compared=(Column(name),))


def test_practice_pays_for_what_was_recorded_and_reads_nothing_that_was_filled_in():
    dataset = habitual()
    method, test = methods(dataset.schema)["stage2"], dataset.test
    found = run_practice(method, test)
    np.testing.assert_allclose(found.spent[:2], [0.1 + 10 + 2.1, 0.1 + 20 + 2.1])
    other = replace(test, values=np.where(test.filled, np.float32(9), test.values))
    np.testing.assert_array_equal(run_practice(method, other).probabilities, found.probabilities)
    billed = replace(test, billed=np.full(len(test), 500.0))
    assert run_practice(method, billed).spent.mean() == 500


@pytest.mark.parametrize("missing", [0, 0.1])
def test_without_gaps_by_choice_there_is_no_practice_to_show(tmp_path, missing):
    evaluation = evaluate(routed(100, missing=missing), tmp_path)
    evaluation.write_metrics(tmp_path / "metrics.json")
    assert "current_practice" not in json.loads((tmp_path / "metrics.json").read_text())
    assert "Current practice is not in the data" in page_of(Chapter("clinic", {0: evaluation}))


def test_a_run_counts_its_saving_against_practice(tmp_path):
    evaluation = evaluate(scored(habitual(penalties=PENALTIES), MARKUP), tmp_path)
    evaluation.write_metrics(tmp_path / "metrics.json")
    practice = json.loads((tmp_path / "metrics.json").read_text())["current_practice"]
    assert practice["mean_spent"] == pytest.approx(17.2)
    for key in ("mean_spend", "mean_cost", "sensitivity", "specificity", "auroc", "missed"):
        own = evaluation.policy.figures[key].value
        assert practice["policy_minus"][key] == pytest.approx(own - practice[key])
    low, high = (practice["policy_minus"][f"mean_cost_{end}"] for end in ("low", "high"))
    assert 0 < high - low < practice["mean_cost_high"] - practice["mean_cost_low"]  # paired

    page = page_of(Chapter("clinic", {0: evaluation}))
    assert page.index("Current practice") < page.index("Every test") and "<b>" not in page
    gain = Interval(5, 1, 9)
    trusted = Evidence(evaluation.model_copy(update={"support": None, "gain_over_nothing": gain}))
    extra = evaluation.policy.figures["mean_spend"].value - 17.2
    assert all(part in trusted.opening()[0] for part in ("current practice", f"costs {extra:.2f}"))


def test_no_gain_is_claimed_where_the_records_support_none(tmp_path):
    evaluation = evaluate(scored(habitual(penalties=PENALTIES)), tmp_path)
    assert evaluation.support.withheld  # it orders the panel that nobody had
    trusted = evaluation.model_copy(update={"support": None})
    for found, claimed in ((evaluation, False), (trusted, True)):
        score = Evidence(found).baselines[1]
        assert (score.standing("auroc") == "better") == claimed
        assert bool(Evidence(found).opening()) == claimed


def test_draws_that_differ_widen_the_differences_and_leave_practice_alone(tmp_path):
    dataset = habitual(penalties=PENALTIES)
    test = dataset.test
    redrawn = np.where(test.filled, -test.values, test.values)[:, None]
    one, two = (
        evaluate(replace(dataset, test=cases), tmp_path).baselines.practice
        for cases in (test, replace(test, redrawn=redrawn))
    )
    assert one.figures == two.figures
    narrow, wide = (found.differences["auroc"] for found in (one, two))
    assert wide.high - wide.low > narrow.high - narrow.low


def test_practice_takes_another_predictor_where_the_policys_cannot_read_the_records():
    dataset = habitual()
    blind = replace(methods(dataset.schema)["stage2"], predictor=Belief(0.0))
    choice = replace(choice_of(dataset, {"stage2": blind}), imposed="stage2")
    assert selection(choice).saved.practice.predictor.predictor == Belief()


def test_practice_gets_its_own_threshold_for_a_sensitivity_and_test_rows_have_no_say(tmp_path):
    dataset = scored(habitual(900, positive=1, sensitivity=0.9))
    practice = evaluate(dataset, tmp_path).baselines.practice
    assert 0.9 <= practice.figures["sensitivity"].value < 0.97
    test = replace(dataset.test, labels=1 - dataset.test.labels, scores=-dataset.test.scores)
    first, second = (selection(choice_of(d)).saved for d in (dataset, replace(dataset, test=test)))
    assert first.practice.threshold == second.practice.threshold == practice.threshold
    assert first.score_rules == second.score_rules


def test_a_score_is_turned_round_matched_in_sensitivity_and_paired_where_it_is_known(tmp_path):
    dataset = scored(routed(1500))
    found = evaluate(dataset, tmp_path).baselines.scores["risk"]
    test = dataset.test[~np.isnan(dataset.test.scores[:, 0])]
    area = roc_auc_score(test.labels, -test.scores[:, 0])
    assert found.cases == len(test) and not found.rising and "mean_spend" not in found.figures
    assert found.figures["auroc"].value == pytest.approx(area)
    assert found.differences["auroc"].value == pytest.approx(found.policy["auroc"].value - area)
    assert abs(found.differences["sensitivity"].value) < 0.04
    assert found.differences["specificity"].low > 0


@pytest.mark.parametrize("flagged", [0, 1])
def test_a_flag_stays_as_it_is_whatever_the_policy_catches(flagged):
    dataset = routed(200)
    cases, flags = dataset.train, dataset.train.values[:, 1] > 0.5
    scores = (flags == flagged).astype(float)
    rule = fit_rule(dataset.schema, scores, cases.labels, sensitivity=0.99)
    np.testing.assert_array_equal(run_score(dataset.schema, rule, scores, cases).decisions, flags)


@pytest.mark.slow
def test_a_saved_policy_is_compared_as_in_its_run(tmp_path):
    dataset = scored(habitual(600, positive=1, sensitivity=0.9))
    run = evaluate(dataset, tmp_path).baselines
    chosen_policy(choice_of(dataset)).save(tmp_path / "policy")
    method = method_of(afa.load(tmp_path / "policy"))
    table = as_table(dataset.schema, dataset.test.as_recorded)

    found = validated(method, table.with_columns(risk=dataset.test.scores[:, 0]))
    metrics = json.loads(json.dumps(found.metrics(), allow_nan=False))
    for own, other in [
        (metrics["current_practice"], run.practice),
        (metrics["compared"]["risk"], run.scores["risk"]),
    ]:
        assert own["threshold"] == pytest.approx(other.threshold)
        assert own["specificity"]["value"] == pytest.approx(other.figures["specificity"].value)
    assert "Against current practice" in validation_page.render(found, "table")
    assert "Against “risk”" in validation_page.summary(found)
    without = validated(method, table)
    assert not without.baselines.scores and any("'risk'" in note for note in without.notes)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_number_and_three_classes_are_compared_by_their_own_scores(task):
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 400))
    truth, today = first + second + 0.3 * noise, 100 - 10 * first
    if task == "classification":
        truth, today = np.digitize(truth, [-0.6, 0.6]), np.digitize(first, [-0.6, 0.6])
    gappy = np.where(first > -0.5, second, np.nan)
    table = pl.DataFrame({"first": first, "second": gappy, "today": today, "y": truth})
    policy = afa.fit(
        table[:250], "y", compare="today", method="fixed_list", params=TINY, verbose=False
    )
    found = policy.evaluate(table[250:])["compared"]["today"]
    key, expected = "accuracy", np.mean(truth[250:] == today[250:])
    if task == "regression":
        key, expected = "r2", np.corrcoef(truth[250:], today[250:])[0, 1] ** 2
    assert found[key]["value"] == pytest.approx(expected, abs=0.03)
    gain = found["policy"][key]["value"] - found[key]["value"]
    assert found["policy_minus"][key]["value"] == pytest.approx(gain)
