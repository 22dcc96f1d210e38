from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from afa.batch import predict
from afa.core.stop_rules import SensitivityRule, log_odds
from afa.reading.penalties import positives_needed
from afa.saved import load
from afa.steps.select import chosen_policy
from afa.stopping.sensitivity import bounded_threshold, critical_thresholds, specificity_shares
from tests.evaluation.handmade import choice_of, evaluate, methods, routed, saved_of
from tests.evaluation.validation.samples import as_table


def aimed(count, positive=1, target=0.95, **options):
    dataset = routed(count, missing=0.05, **options)
    return replace(dataset, schema=replace(dataset.schema, positive=positive, sensitivity=target))


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.floats(-4, 4), st.floats(0.1, 5), st.integers(0, 1), st.floats(-3, 3))
def test_a_stopped_case_is_caught_exactly_up_to_its_critical_threshold(
    threshold, width, positive, early_from
):
    dataset = routed(60, missing=0.2)
    method = methods(dataset.schema)["stage2"]
    whole = method.run(dataset.test)
    critical = critical_thresholds(
        log_odds(whole.probabilities, positive), whole.lengths, width, early_from
    )
    stopped = method.stopping(
        sensitivity=SensitivityRule(positive, threshold, width, 27.2, early_from)
    )
    caught = stopped.decide(stopped.run(dataset.test).probabilities[:, -1]) == positive
    clear = np.abs(critical - threshold) > 1e-9
    assert (caught == (critical >= threshold))[clear].all()


@pytest.mark.parametrize("positives", [59, 200, 1000])
def test_the_bound_holds_in_19_of_20_and_wastes_little(positives):
    random = np.random.default_rng(0)
    draws = [bounded_threshold(1000 * random.random(positives), 0.95) for _ in range(2000)]
    true = 1 - np.array([threshold for threshold, _ in draws]) / 1000
    assert {promised for _, promised in draws} == {0.95}
    assert 0.94 < (true >= 0.95).mean() < 0.99
    assert positives < 200 or true.mean() < 0.98


def test_equal_scores_clear_no_one():
    assert specificity_shares(np.zeros(100), np.arange(100) < 40, 0.95).mean() == 0


def test_too_few_positives_promise_less():
    assert positives_needed(0.95) == 59
    threshold, promised = bounded_threshold(np.arange(30.0), 0.95)
    assert threshold < 0 and promised == pytest.approx(0.05 ** (1 / 30))


def test_specificity_near_the_target_is_a_partial_area_with_an_honest_spread():
    random, found, errors = np.random.default_rng(0), [], []
    positive = np.arange(1000) < 200
    for _ in range(300):
        scores = random.normal(1.5 * positive)
        shares = specificity_shares(scores, positive, 0.9)
        found.append(shares.mean())
        errors.append(shares.std() / np.sqrt(1000))
    alarms, caught, _ = roc_curve(positive, scores, drop_intermediate=False)
    at_each_case = 1 - alarms[caught.searchsorted(np.arange(141, 201) / 200 - 1e-9)]
    assert found[-1] == pytest.approx(at_each_case.mean())
    assert np.mean(errors) == pytest.approx(np.std(found), rel=0.2)


@pytest.mark.parametrize(
    "options", [{}, {"positive": 0}, {"priced": False}, {"penalties": ((0, 200), (50, 0))}]
)
@pytest.mark.slow
def test_the_saved_policy_applies_its_operating_point_without_flags(tmp_path, options):
    dataset = aimed(1500, **options)
    choice, schema = choice_of(dataset), dataset.schema
    chosen_policy(choice).save(tmp_path / "policy")
    policy, table = load(tmp_path / "policy"), as_table(schema, dataset.test)
    results = predict(policy, table)
    is_positive = dataset.test.labels == schema.positive
    caught = (results["decision"] == schema.classes[schema.positive]).to_numpy()
    assert 0.94 < caught[is_positive].mean() < 0.99 and caught[~is_positive].mean() < 0.6

    reported = evaluate(dataset, tmp_path).policy
    assert reported.figures["sensitivity"].value == caught[is_positive].mean()
    assert reported.figures["mean_spend"].value == pytest.approx(results["spent"].mean())
    assert reported.figures["mean_spend"].value < 0.85 * schema.budget

    for row, chart in enumerate(table[:20].to_dicts()):
        case = policy.start()
        while feature := case.next_feature():
            case.observe({column: chart[column] for column in feature.columns})
        assert (case.decision, case.spent) == results.select("decision", "spent").row(row)
    with pytest.warns(UserWarning, match="budget of 1;"):
        policy.start(1)


def test_validation_cases_move_only_the_threshold():
    dataset = aimed(600)
    other = replace(dataset, validation=dataset.test)
    first, second = (saved_of(one).stop.sensitivity for one in (dataset, other))
    assert first.threshold != second.threshold
    assert (first.width, first.budget) == (second.width, second.budget)


def test_a_patients_rows_count_once():
    dataset = aimed(400, target=0.9)
    grouped = replace(dataset.validation, groups=np.arange(400) // 10)
    rule = saved_of(replace(dataset, validation=grouped)).stop.sensitivity
    assert rule.positives == 40
