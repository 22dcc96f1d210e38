"""The service's routes for a clinic, its OpenAPI description, its identity and its log."""

import hashlib
import logging
from dataclasses import replace

import polars as pl
import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from afa.batch import predict
from afa.core.layouts import Notation
from afa.policy import Policy, method_of
from pipeline.serving.messages import (
    MAX_BATCH_CASES,
    MAX_REQUEST_BYTES,
    CaseRequest,
    load_identified,
)
from pipeline.serving.service import Service
from tests.core.test_clinic_rules import random_world
from tests.evaluation.handmade import Belief, routed
from tests.pipeline.serving.helpers import CHART, IDENTITY, client, raw_rows, ward_policy
from tests.pipeline.serving.test_images import image_policy


def advance(server, **request):
    return server.post("/next", json=request).json()


def test_the_chart_is_free_and_known_is_bought():
    server, results = client(ward_policy()), {"age": 50, "route": "west", "right": 1}
    free, paid = advance(server, chart=results | {"left": "?"}), advance(server, known=results)
    assert (free["spent"], paid["spent"]) == (0, 12.2)
    assert free["probabilities"] == paid["probabilities"]
    assert (free["chart"], paid["chart"]) == (["route", "right", "age"], [])
    assert "already known" in advance(server, chart=results, known={"right": 2})["error"]


def test_a_round_has_its_fee_once_and_can_be_entered_piece_by_piece():
    server, chart = client(ward_policy(rounds=1)), {"age": 50}
    first = advance(server, chart=chart)
    prices = [(offer["name"], offer["price"]) for offer in first["round"]]
    assert prices == [("route", 0.1), ("left", 12.1), ("right", 10)]
    assert first["next"] == first["round"][0] and "for 22.20, in round 1" in first["reason"]
    waiting = advance(server, chart=chart, known={"left": 2})
    assert [offer["price"] for offer in waiting["round"]] == [0.1, 10]
    assert waiting["probabilities"] == first["probabilities"] and waiting["stopped"] is None
    cut_short = advance(server, chart=chart, known={"left": 2}, whole_rounds=True)
    assert cut_short["probabilities"]["ill"] > 0.9 and cut_short["stopped"] == "rounds"


def test_a_whole_round_is_one_round_even_if_the_policy_would_make_it_two():
    policy = ward_policy(rounds=2)

    class OneAtATime(type(method_of(policy).stop.rounds)):
        def plan(self, state, choices):
            plan = super().plan(state, choices)
            return replace(plan, features=plan.features[:, :1], wanted=plan.wanted[:, :1])

    method = method_of(policy).stopping(rounds=OneAtATime(method_of(policy).schema, 2))
    server = client(Policy(method, "stage2"))
    request = {"chart": {"age": 50, "route": "east"}, "known": [{"left": 1, "right": 1}]}
    assert advance(server, **request)["spent"] == 24.2
    assert advance(server, **request, whole_rounds=True)["spent"] == 22.1


@pytest.mark.parametrize(
    "seed", [seed for seed in range(18) if seed % 3 < 2]
)  # these train nothing
@pytest.mark.parametrize("whole_rounds", [False, True])
def test_following_the_route_ends_where_the_loop_does(seed, whole_rounds):
    world = random_world(seed)
    service, trace = Service(Policy(world.method, "x"), IDENTITY, world.schema.budget), world.run()
    for row in range(3):
        values, known, quoted = world.chart(row), [], 0.0
        request = {"chart": world.chart(row, world.given[row]), "whole_rounds": whole_rounds}
        while offers := (answer := service.advance(CaseRequest(known=known, **request))).round:
            assert all(offer.name in answer.affordable for offer in offers)
            offers = offers if whole_rounds else offers[:1]
            known.append({c: values[c] for o in offers for c in o.columns if c not in answer.chart})
            quoted += sum(offer.price for offer in offers)
        assert answer.spent == trace.spent[row, -1] <= quoted
        assert answer.probabilities["1"] == pytest.approx(trace.probabilities[row, -1, 1], abs=1e-5)


@pytest.mark.parametrize("key", ["chart", "known"])
def test_an_impossible_value_is_refused_and_a_far_one_is_queried(key):
    server = client(ward_policy())
    assert "900 mU/l is impossible" in advance(server, **{key: {"left": 900}})["error"]
    assert "40 mU/l is far from" in advance(server, **{key: {"left": 40}})["unusual"]["left"]
    assert advance(server, **{key: {"left": 1}})["unusual"] == {}


@pytest.mark.parametrize("rounds", [None, 2])
def test_a_batch_gives_what_afa_predict_gives(rounds):
    policy = ward_policy(rounds)
    cases = [CHART, CHART | {"route": "east", "left": 40.0}, CHART | {"right": None}]
    expected = predict(policy, pl.DataFrame(cases), budget=13, known=["route"])
    cases[2] = {name.upper(): str(value) for name, value in cases[2].items() if value}
    request = {"cases": cases, "budget": 13, "chart": ["route"]}
    answer = client(policy).post("/batch", json=request).json()
    for result, row in zip(answer["results"], expected.to_dicts(), strict=True):
        probabilities = result.pop("probabilities")
        assert result | {f"probability_{c}": p for c, p in probabilities.items()} == row
    assert "far outside the training range: 1, in 'left'" in answer["warnings"][0]


def test_a_number_in_a_batch_is_not_read_by_the_training_tables_decimal_comma():
    method = method_of(ward_policy())
    columns = tuple(replace(c, notation=Notation(",", ".")) for c in method.schema.columns)
    server = client(Policy(replace(method, schema=replace(method.schema, columns=columns)), "x"))
    cases = [CHART | {"right": value, "smoker": False} for value in (1.125, "1,125")]
    first, second = server.post("/batch", json={"cases": cases}).json()["results"]
    assert first["probabilities"] == second["probabilities"] and first["probabilities"]["ill"] < 1


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "at least 1"),
        ([CHART] * (MAX_BATCH_CASES + 1), "at most 1000"),
        ([CHART, CHART | {"age": 450}], "column 'age', row 1: 450 years is impossible"),
        ([CHART, CHART | {"rigth": 1}], "row 1: the policy has no 'rigth'. Did you mean"),
        ([CHART | {"left": [1]}], "give one value"),
        ([CHART | {"LEFT": 1}], "give one value"),
        ([CHART | {"right": 1e300}], "too large"),
        ([{"age": 50}], "lacks the columns"),
        ([[1, 2]], "give an object"),
    ],
    ids=range(9),
)
def test_a_bad_batch_gets_one_message(cases, message):
    response = client(ward_policy()).post("/batch", json={"cases": cases})
    assert response.status_code == 422 and message in response.json()["error"]


def test_a_batch_in_other_units_is_refused_unless_it_is_allowed():
    server, data = client(ward_policy()), routed(100)
    cases = [row | {"right": 1000 * float(row["right"])} for row in raw_rows(data)]
    refused = server.post("/batch", json={"cases": cases})
    assert refused.status_code == 422 and "'right'" in refused.json()["error"]
    assert server.post("/batch", json={"cases": cases, "allow": ["right"]}).status_code == 200


def test_a_batch_at_the_limit_is_answered(policy):
    answer = client(policy).post("/batch", json={"cases": [CHART] * MAX_BATCH_CASES}).json()
    assert [result["case"] for result in answer["results"]] == list(range(MAX_BATCH_CASES))


def conforms(document, operation, value):
    schema = operation["content"]["application/json"]["schema"]
    return Draft202012Validator(schema | {"components": document["components"]}).is_valid(value)


@pytest.mark.parametrize("make", [ward_policy, lambda: ward_policy(1), lambda: image_policy(3)])
def test_requests_and_answers_fit_the_openapi_description(make):
    server = client(make())
    document = server.get("/openapi.json").json()
    OpenAPI.model_validate(document)
    assert set(document["paths"]) == {"/health", "/policy", "/next", "/batch"}
    for path, operations in document["paths"].items():
        ((verb, operation),) = operations.items()
        requests = {200: None}
        if body := operation.get("requestBody"):
            example = body["content"]["application/json"]["example"]
            bad = example | {"budget": "much"}
            assert conforms(document, body, example) and not conforms(document, body, bad)
            requests = {200: example, 409: example | {"policy_id": "another"}, 422: bad}
        for status, request in requests.items():
            response = server.request(verb, path, json=request)
            answer, declared = response.json(), operation["responses"][str(status)]
            assert response.status_code == status and conforms(document, declared, answer)
            assert answer["policy"] == IDENTITY.model_dump()
            assert not any(conforms(document, declared, answer | {key: [[[]]]}) for key in answer)
    decided = advance(server, budget=0, known={} if method_of(make()).schema.image else {"age": 50})
    assert decided["stopped"] == "budget"
    assert conforms(document, document["paths"]["/next"]["post"]["responses"]["200"], decided)


def test_every_key_of_the_first_release_is_still_there():
    tables, images = (client(p).get("/policy").json() for p in (ward_policy(), image_policy(1)))
    assert tables.keys() >= {
        *("method", "label", "classes", "budget", "confidence", "priced", "penalties"),
        *("features", "columns", "image"),
    }
    feature = {"name", "columns", "price", "group", "group_fee"}
    assert tables["features"][3].keys() == feature | {"requires", "minutes"}
    assert images["features"][0].keys() >= feature | {"top", "left", "size"}
    assert images["image"] == {"height": 4, "width": 6, "channels": 1}
    assert tables["features"][3]["requires"] == ["route"]
    assert tables["columns"][5] == {
        **{"name": "age", "kind": "numeric", "categories": []},
        **{"unit": "years", "low": 0, "high": 120, "hint": "a number, 0 to 120 years"},
    }
    answer = advance(client(ward_policy()), known=[{"age": 50}], budget=13, confidence=0.9)
    assert answer.keys() >= {"next", "decision", "probabilities", "spent", "steps", "affordable"}
    assert answer["steps"][0].keys() == {"feature", "spent", "probabilities"}


def test_every_response_names_the_policy_and_is_not_cached(policy):
    server = client(policy)
    responses = [
        server.get("/"),
        server.get("/openapi.json"),
        server.get("/docs"),
        server.get("/health", headers={"host": "other.test"}),
        server.post("/batch", content=b" " * (MAX_REQUEST_BYTES + 1)),
    ]
    assert [response.status_code for response in responses] == [200, 200, 404, 400, 413]
    for response in responses:
        assert response.headers["afa-policy"] == IDENTITY.id
        assert response.headers["cache-control"] == "no-store"


def test_the_id_follows_the_saved_policy(folder):
    first = load_identified(folder)[1]
    assert hashlib.sha256((folder / "policy.json").read_bytes()).hexdigest().startswith(first.id)
    ward_policy().save(folder)
    assert load_identified(folder)[1].id != first.id


def test_the_log_holds_no_value_even_of_a_failure(caplog, capsys, recwarn):
    class Broken(Belief):
        def predict(self, state):
            raise ValueError(f"cannot take {state.known}")

    caplog.set_level(logging.DEBUG)
    server, odd = client(ward_policy()), CHART | {"left": 43.25, "route": "nowhere"}
    warnings = " ".join(server.post("/batch", json={"cases": [odd]}).json()["warnings"])
    assert "'route'" in warnings
    assert "nowhere" in advance(server, known=odd)["error"]
    broken = client(Policy(replace(method_of(ward_policy()), predictor=Broken()), "stage2"))
    response = broken.post("/next", json={"chart": {"left": 43.25}})
    assert response.status_code == 500 and response.json()["policy"]["id"] == IDENTITY.id
    logged = " ".join([caplog.text, *capsys.readouterr(), *map(str, recwarn)])
    assert "failed with ValueError" in logged
    assert "43.25" not in logged and "nowhere" not in logged
