import pytest

from afa.core.stop_rules import SensitivityRule
from afa.policy import Policy, method_of
from pipeline.serving.messages import MAX_REQUEST_BYTES
from tests.pipeline.serving.helpers import CHART, bought, client, work_through


def test_requests_do_not_affect_each_other(policy):
    server = client(policy, budget=13)
    request = {"known": {"age": 50, "route": "west"}}
    first = server.post("/next", json=request).json()
    done = server.post("/next", json={"known": request["known"] | {"right": 1}}).json()
    assert first["next"] == {"name": "right", "columns": ["right"], "price": 12.1}
    assert (done["next"], done["decision"], done["spent"]) == (None, "ill", 12.2)
    assert server.post("/next", json=request).json() == first


def test_a_list_keeps_the_order_of_observation(policy):
    known = [{"right": 1}, {"left": None}, {"route": "west"}]
    steps = client(policy).post("/next", json={"known": known}).json()["steps"]
    assert [step["feature"] for step in steps] == [None, "right", "route"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "Invalid JSON"),
        ("[" * 5000, "Invalid JSON"),
        ('{"known": {"\\ud800": 1}}', "Invalid JSON"),
        ('{"values": {}}', "'values'"),
        ('{"known": 3}', "'known'"),
        ('{"budget": true}', "'budget'"),
        ('{"budget": NaN}', "budget must be"),
        ('{"confidence": 95}', "confidence must be"),
        ('{"known": {"left": 1e999}}', "'left'"),
        ('{"known": {"left": {"a": 1}}}', "one value"),
        ('{"known": {"route": "north"}}', "'north'"),
        ('{"known": {"left": 1}, "budget": 12.09}', "over the budget"),
        ('{"known": [' + "{}," * 10 + "{}]}", "more than 10"),
    ],
    ids=range(13),
)
def test_a_bad_request_gets_one_message(policy, body, message):
    response = client(policy).post("/next", content=body)
    assert response.status_code == 422 and message in response.json()["error"]


def test_a_large_request_is_refused_even_without_a_stated_length(policy):
    server, body = client(policy), b" " * MAX_REQUEST_BYTES + b"{}"
    assert server.post("/next", content=body[2:]).status_code == 200
    assert server.post("/next", content=body).status_code == 413
    assert server.post("/next", content=iter([body])).status_code == 413


def test_only_the_servers_own_names_are_answered(policy):
    assert client(policy).get("/policy").json()["classes"] == ["well", "ill"]
    assert client(policy).get("/policy", headers={"host": "other.test"}).status_code == 400


def test_a_sensitivity_rule_is_described_and_other_limits_get_a_warning(policy):
    rule = SensitivityRule(
        1, threshold=-2.0, width=3.0, budget=22.2, early_from=1.0, positives=99, promised=0.95
    )
    server = client(Policy(method_of(policy).stopping(sensitivity=rule, budget=22.2), "stage2"))
    described = server.get("/policy").json()
    assert described["budget"] == 22.2
    assert described["threshold"] == {
        "class": "ill",
        "probability": pytest.approx(0.1192, abs=1e-4),
    }
    assert "warning" not in server.post("/next", json={"budget": 22.2}).json()
    with pytest.warns(UserWarning, match="budget of 5"):
        answer = server.post("/next", json={"budget": 5}).json()
    assert "95.0%" in answer["warning"] and "budget of 5" in answer["warning"]


def test_without_limits_it_runs_the_saved_operating_point(policy):
    method = method_of(policy)
    saved = Policy(method.stopping(budget=13.0).stopping(level=0.9), "stage2")
    server = client(saved)
    described = server.get("/policy").json()
    assert (described["budget"], described["confidence"]) == (13, 0.9)
    for limits in ({}, {"confidence": 1}, {"confidence": 0.99}, {"budget": 20}):
        case = work_through(saved.start(**limits), CHART)
        (result,) = server.post("/batch", json={"cases": [CHART], **limits}).json()["results"]
        assert result["features"] == bought(case)
        assert (result["spent"] > 13) == ("confidence" in limits)
