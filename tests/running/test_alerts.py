"""A critical result, or a case unlike any in training, is never called safe."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import afa
from afa.core.saved_method import SavedMethod, alerted
from afa.core.training_profile import TrainingProfile
from afa.metrics.measure import measure, run_policy
from afa.policy import Policy, method_of
from afa.reading.table_dataset import dataset_from_table
from afa.selectors.flowchart.chart import Box
from afa.selectors.flowchart.following import Flowchart
from afa.selectors.lists import FixedOrder
from pipeline.cli import main

WELL = {"lactate": 1.5, "potassium": 4.1, "ph": 7.4}
DYING = {"lactate": 12, "potassium": 7.5, "ph": 7.0}


def ward(count, seed):
    random = np.random.default_rng(seed)
    columns = {
        "lactate": random.lognormal(0.5, 0.6, count),
        "potassium": 4.1 + 0.45 * random.standard_t(5, count),
        "ph": 7.4 + 0.05 * random.standard_t(5, count),
    }
    return pl.DataFrame(columns | {"died": random.random(count) < 0.1})


def reassuring(order=(0, 1, 2), **limits):
    """It buys its list, and believes 1.7% whatever it sees."""
    prices = pl.DataFrame({"column": list(WELL), "price": [11, 8, 26], **limits})
    dataset, _ = dataset_from_table(ward(2000, 0), "died", prices=prices)
    schema = dataset.schema
    predictor = Flowchart(schema, Box(probabilities=(0.983, 0.017)))
    profile = TrainingProfile.of(schema, dataset.development)
    return Policy(SavedMethod(schema, FixedOrder(list(order)), predictor, profile=profile), "list")


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    reassuring((0, 1), critical_low=[None, 2.8, 7.2], critical_high=[4.0, 6.2, None]).save(folder)
    return afa.load(folder)


def test_a_critical_result_is_an_alert_at_once_and_the_case_is_not_called_safe(policy):
    case = policy.start(confidence=0.95, known=WELL | {"potassium": 6.2})
    assert not [one for one in case.alerts if one.kind == "critical"]
    assert policy.start(confidence=0.95, known=WELL).stopped == "decided"

    case = policy.start()
    case.observe({"lactate": 4.5})
    assert [(one.kind, one.columns) for one in case.alerts] == [("critical", ("lactate",))]
    assert case.stopped is None and case.reason.startswith(case.alerts[0].text)

    case = policy.start(confidence=0.95, known=DYING)
    assert [one.kind for one in case.alerts] == ["critical"] * 3 + ["unusual"]
    assert case.stopped == case.reason.stopped == "alert" and "Sure" not in case.reason


def test_a_batch_and_the_figures_show_the_alerts(policy):
    table = pl.DataFrame([WELL, DYING, WELL | {"ph": 7.1}])
    well, dying, unordered = policy.predict(table)["alerts"]
    assert well is None and "potassium is 7.5" in dying and "not ordered" in unordered
    assert policy.predict(table)["decision"].to_list() == [False, None, None]
    assert policy.predict(table, known=["ph"])["alerts"][2].startswith("Critical: ph is 7.1, b")

    cases = dataset_from_table(new := ward(500, 1), "died")[0].train
    decided = run_policy(method_of(policy), 45, cases)
    shown = policy.predict(new[cases.ids])["alerts"].str.contains(r"^(Far|[^(]*\d\.( |$))")
    assert decided.alerted.tolist() == shown.fill_null(False).to_list()
    assert measure(decided).figures["alerts"].value == decided.alerted.mean() > 0


def test_a_critical_999_is_not_taken_for_a_missing_value(policy):
    table = pl.DataFrame([WELL | {"lactate": 999}, WELL | {"ph": 999}, WELL | {"potassium": -99}])
    found = policy.predict(table)
    assert found["alerts"][0].startswith("Critical: lactate is 999")
    assert found["decision"].to_list() == [None, False, False]  # pH has no upper limit


def test_an_alert_leaves_a_positive_decision_and_the_estimator_gives_one(policy):
    table, method = pl.DataFrame([WELL, DYING]), method_of(policy)
    wary = replace(method, predictor=Flowchart(method.schema, Box(1, probabilities=(0.2, 0.8))))
    assert Policy(wary, "list").predict(table)["decision"].to_list() == [True, True]

    estimator = afa.AcquisitionClassifier()
    fitted = {"classes_": np.array([False, True]), "_places": [0, 1], "_allowed": []}
    vars(estimator).update(
        fitted, policy_=policy, n_features_in_=3, feature_names_in_=np.array([*WELL])
    )
    assert estimator.predict(table).tolist() == [False, True]


@pytest.mark.parametrize("dropped", [[], ["died"]])
def test_afa_evaluate_counts_the_alerts(policy, tmp_path, capsys, dropped):
    policy.save(folder := tmp_path / "policy")
    ward(300, 3).drop(dropped).write_csv(table := tmp_path / "new.csv")
    main(["evaluate", str(folder), str(table), "--out", str(tmp_path / "out")])
    assert "Alerts" in capsys.readouterr().out


def test_without_limits_a_far_case_is_an_alert_and_an_ordinary_one_hardly_ever():
    policy = reassuring()
    case = policy.start(confidence=0.95, known=DYING)
    assert case.stopped == "alert" and case.alerts[0].columns == tuple(DYING)
    assert policy.start(known={"potassium": 41}).alerts
    method, ordinary = method_of(policy), ward(5000, 2).drop("died").to_numpy()
    assert alerted(method, ordinary).mean() < 0.01

    earlier = Policy(replace(method, profile=replace(method.profile, tails=None)), "list")
    assert "alerts" not in earlier.predict(pl.DataFrame([DYING])).columns
