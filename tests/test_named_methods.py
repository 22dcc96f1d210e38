import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import afa
from afa.core.errors import InputError
from afa.policy import method_of
from afa.selectors.flowchart.following import Flowchart
from tests import toy
from tests.test_estimators import patients

TABLE, LABELS, _ = patients(240)


def fit(method, **options):
    options |= {"budget": 3, "method": method, "params": toy.TINY, "verbose": False}
    return afa.fit(TABLE.assign(state=LABELS), "state", **options)


def test_a_flowchart_is_saved_when_it_is_named():
    policy = fit("flowchart")
    assert isinstance(method_of(policy).selector, Flowchart)
    assert np.mean(policy.predict(TABLE)["decision"] == LABELS) > 0.8


@pytest.mark.parametrize(("method", "rounds"), [("fixed_panel", 1), ("two_step_list", 2)])
def test_a_panel_or_a_two_step_list_is_saved_when_it_is_named(method, rounds):
    policy = fit(method)
    complete = TABLE.notna().all(axis=1)  # the others cannot have the whole set
    decided = policy.predict(TABLE[complete])
    assert method_of(policy).stop.rounds.count == rounds
    assert 1 <= len({frozenset(features) for features in decided["features"]}) <= rounds
    assert np.mean(decided["decision"] == LABELS[complete]) > 0.8


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("flowchart", {"estimator": LogisticRegression()}, "estimator"),
        ("oracle", {}, "'oracle'"),
        (["refined", "gfds"], {}, "'gfds'"),
    ],
)
def test_a_method_that_cannot_be_saved_is_refused(method, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(method, **options)
