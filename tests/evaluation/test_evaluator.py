import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from afa.core.dataset import Cases
from tests.evaluation.handmade import Complete, choice_of, evaluate, evaluator_of, methods, routed

PENALTIES = ((0, 100), (400, 0))


def last_steps(folder, method, most_steps=99):
    traces = pl.read_parquet(folder / "traces.parquet")
    kept = traces.filter(pl.col("method") == method, pl.col("step") <= most_steps)
    return kept.group_by("case", maintain_order=True).last()


@pytest.mark.parametrize("max_cases", [5000, 50])
def test_mean_score_can_be_recomputed_from_the_traces(tmp_path, max_cases):
    dataset = routed(200, priced=False, missing=0.1)
    evaluate(dataset, tmp_path, max_cases=max_cases).write_metrics(tmp_path / "metrics.json")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["metric"], metrics["chosen"]) == ("auroc", "stage2")
    for name in ("stage2", "fixed_list"):
        ends = [last_steps(tmp_path, name, budget) for budget in (1, 2, 3, 4)]
        scores = [roc_auc_score(end["label"], end["probabilities"].list.get(1)) for end in ends]
        assert metrics["methods"][name]["mean_score"] == pytest.approx(np.mean(scores))
        assert ends[0]["case"].to_list() == dataset.test.ids.tolist()
    own, fixed = metrics["methods"]["stage2"], metrics["methods"]["fixed_list"]
    assert own["score_vs_fixed_list"] == pytest.approx(own["mean_score"] - fixed["mean_score"])
    assert 0 < own["score_vs_fixed_list_low"] < own["score_vs_fixed_list"]
    assert own["shared_predictor_score"] < 0.5  # the shared predictor here is the wrong way round
    assert "hit_rate" in own and "hit_rate" not in fixed


def test_traces_start_at_step_zero_and_charge_a_shared_fee_once(tmp_path):
    evaluate(routed(30), tmp_path)
    traces = pl.read_parquet(tmp_path / "traces.parquet")
    assert " ".join(traces.columns) == "method case step feature spent label probabilities round"
    first = traces.filter(method="fixed_list", case=2)
    assert first["step"].to_list() == [0, 1, 2, 3, 4]
    assert first["feature"].to_list() == [None, "route", "left", "right", "noise"]
    assert first["spent"].to_list() == [0, 0.1, 12.2, 22.2, 27.2]


@pytest.mark.parametrize("max_cases", [5000, 50])
def test_price_plus_penalty_follows_from_the_traces(tmp_path, max_cases):
    dataset = routed(200, penalties=PENALTIES, missing=0.1)
    evaluation = evaluate(dataset, tmp_path, confidence=0.95, max_cases=max_cases)
    end = last_steps(tmp_path, "stage2")
    says_ill = end["probabilities"].list.get(1).to_numpy() > 0.2
    penalties = np.array(PENALTIES)[end["label"], says_ill.astype(int)]
    own, everything = (
        evaluation.methods["stage2"].figures,
        evaluation.methods["all_features"].figures,
    )
    assert own["mean_cost"].value == pytest.approx(end["spent"].mean() + penalties.mean())
    gap = own["mean_cost"].value - everything["mean_cost"].value
    assert own["cost_vs_all_features"].value == pytest.approx(gap)
    assert own["mean_spent"] < 20  # it stopped when confident
    assert np.sum(evaluation.confusion) == 200


def test_ordering_everything_pays_only_for_what_can_be_had():
    nan = np.nan
    values = [[0, 1, 1, 1, 1, 50], [0, nan, 1, nan, 1, 50], [0, nan, nan, nan, nan, nan]]
    cases = Cases(np.arange(3), np.array(values, "float32"), np.zeros(3, int))
    spent = evaluator_of(choice_of(replace(routed(50), test=cases))).everything[0].spent
    assert spent.tolist() == [27.2, 17.2, 0.1]


def test_headline_finds_the_saving_and_is_what_a_user_gets(tmp_path):
    dataset = routed()
    evaluation = evaluate(dataset, tmp_path)
    policy, standings = evaluation.policy, evaluation.rows
    spent = [
        standings[name].figures["mean_spend"].value
        for name in ("stage2", "fixed_list", "all_features")
    ]
    assert spent == pytest.approx([12.2, 22.2, 27.2])
    assert evaluation.lists["fixed_list"] == ["route", "left", "right"]
    method = methods(dataset.schema)["stage2"].stopping(level=policy.level)
    beliefs = method.run(dataset.test, policy.budget).probabilities[:, -1, 1]
    assert policy.figures["auroc"].value == pytest.approx(
        roc_auc_score(dataset.test.labels, beliefs)
    )
    (cleared, alarms), (missed, caught) = confusion_matrix(dataset.test.labels, beliefs > 0.5)
    errors = policy.figures
    assert (errors["missed"].value, errors["false_alarms"].value) == (missed / 600, alarms / 600)
    assert errors["sensitivity"].value == caught / (caught + missed)
    assert errors["specificity"].value == cleared / (cleared + alarms)


def test_test_cases_move_no_choice(tmp_path):
    dataset = routed(150)
    flipped = replace(dataset, test=replace(dataset.test, labels=1 - dataset.test.labels))
    first, second = evaluate(dataset, tmp_path), evaluate(flipped, tmp_path)
    assert first.chosen == second.chosen and first.lists == second.lists
    for name, standing in first.rows.items():
        other = second.rows[name]
        assert (standing.budget, standing.level) == (other.budget, other.level)
    assert second.policy.figures["auroc"].value < 0.5 and second.adapting.verdict != "pays"


@pytest.mark.parametrize("max_cases", [5000, 500])
def test_copies_of_a_patient_do_not_narrow_the_intervals(tmp_path, max_cases):
    def widths(test):
        found = evaluate(replace(dataset, test=test), tmp_path, max_cases=max_cases)
        own = found.methods["stage2"].figures
        estimates = (
            own["mean_score"],
            own["mean_cost"],
            found.rows["fixed_list"].figures["auroc"],
            found.policy.figures["sensitivity"],
        )
        return np.array([each.high - each.low for each in estimates])

    dataset = routed(100, penalties=PENALTIES)
    copies = dataset.test[np.tile(np.arange(100), 9)]
    alone = widths(dataset.test)
    assert widths(replace(copies, groups=copies.ids)) == pytest.approx(alone, rel=0.25)
    assert (widths(copies) < 0.65 * alone).all()


def test_limits_that_only_luck_favours_are_not_recommended():
    dataset = routed(3000, priced=False)
    # With noisy labels, the true curve is flat enough for a cheap point to look as good by chance.
    noise = np.random.default_rng(0).random(3000) < 0.35
    cases = replace(dataset.validation, labels=dataset.validation.labels ^ noise)

    def frontier_on(validation):
        return choice_of(replace(dataset, validation=validation)).frontier("stage2")

    truth = frontier_on(cases)
    scores = {truth.limits(index): score for index, score in enumerate(truth.scores.ravel())}

    def falls_short(frontier, target):
        return scores[frontier.cheapest(target)] < truth.best - 0.05

    cautious, trusting = 0, 0
    for start in range(0, 3000, 50):
        frontier = frontier_on(cases[start : start + 50])
        cautious += falls_short(frontier, frontier.best - 0.005)
        trusting += falls_short(frontier.without_margins(), frontier.best - 0.005)
    assert cautious == 0 < trusting


def test_a_small_split_that_a_weak_feature_separates_by_luck_is_not_trusted(tmp_path):
    dataset = routed()
    cases = dataset.validation
    decided = Complete().probabilities(cases.values).argmax(axis=1)
    lucky = cases[(decided == cases.labels) & ((cases.values[:, 5] > 50) == cases.labels)][:40]
    assert roc_auc_score(lucky.labels, lucky.values[:, 5]) == 1  # age is free, and means nothing
    assert (
        evaluate(replace(dataset, validation=lucky), tmp_path).policy.figures["auroc"].value > 0.9
    )


def test_a_quality_target_sets_the_operating_point(tmp_path):
    dataset = routed(150)
    assert (
        evaluate(dataset, tmp_path, quality=0.3).rows["fixed_list"].figures["mean_spend"].value == 0
    )
    beyond = evaluate(dataset, tmp_path, quality=1.0)
    assert beyond.target < beyond.wanted == 1.0


def test_two_evaluations_give_equal_bytes(tmp_path):
    outputs = []
    for _ in range(2):
        details = evaluate(routed(60), tmp_path, max_cases=40).model_dump_json()
        outputs.append((details, (tmp_path / "traces.parquet").read_bytes()))
    assert outputs[0] == outputs[1]
