"""Signed tokens, the log, a silent pilot, and `afa evaluate` on its log."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from afa.core.errors import InputError
from pipeline.cli import main
from pipeline.serving.clients import Clients
from pipeline.serving.log import Log
from pipeline.serving.messages import load_identified
from pipeline.serving.web import PAGE_FOLDER
from tests.pipeline.serving.helpers import CHART
from tests.pipeline.serving.record_system import (
    ROUTE,
    call_of,
    cards,
    coded_policy,
    lines,
    observation,
    server,
)

URL, ISSUER, ORIGIN = "https://afa.example/cds", "https://records.example", "https://ward.example"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
PUBLIC = ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}
EAST = observation("route", "east")


def clients(tmp_path, key=PUBLIC, **changes):
    written = {"url": URL, "clients": [{"iss": ISSUER, "keys": [key]}]}
    (tmp_path / "clients.json").write_text(json.dumps(written | changes), encoding="utf-8-sig")
    return Clients(tmp_path / "clients.json")


def signed(path, key=KEY, algorithm="ES384", kid="one", **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": URL + path, "iat": now, "exp": now + 300, "jti": str(uuid4())}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return {"Authorization": f"Bearer {jwt.encode(claims, key, algorithm, {'kid': kid})}"}


def test_every_route_but_health_needs_a_token_once(tmp_path):
    guarded = server(clients=clients(tmp_path))
    bodies = {ROUTE: call_of(), f"{ROUTE}/feedback": {"feedback": []}, "/next": {}}
    bodies |= {"/batch": {"cases": [CHART]}, "/cds-services": None, "/policy": None, "/": None}
    for path, body in bodies.items():
        verb, token = "GET" if body is None else "POST", signed(path)
        answers = [guarded.request(verb, path, json=body, headers=h) for h in ({}, token, token)]
        assert [answer.status_code for answer in answers] == [401, 200, 401], path
    assert guarded.get("/health").status_code == 200


def test_a_token_that_breaks_a_rule_is_refused_without_saying_which(tmp_path):
    guarded, now = server(clients=clients(tmp_path)), int(time.time())
    faults = [{name: None} for name in ("iss", "aud", "exp", "iat", "jti")]
    faults += [{"iss": "https://other.example"}, {"aud": f"{URL}/next"}, {"kid": "two"}]
    faults += [{"exp": now - 99}, {"exp": now + 9999}, {"iat": now + 200}, {"key": OTHER_KEY}]
    faults += [{"key": None, "algorithm": "none"}, {"key": "k" * 48, "algorithm": "HS384"}]
    tokens = [signed("/policy", **fault) for fault in faults] + [{"Authorization": "Bearer a.b"}]
    answers = [guarded.get("/policy", headers=token) for token in tokens]
    assert {(answer.status_code, answer.text) for answer in answers} == {(401, answers[0].text)}
    assert guarded.get("/policy", headers=signed("", aud=[f"{URL}/policy"])).status_code == 200


def test_an_rsa_key_need_not_name_its_algorithm(tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    public = RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}
    token = signed("/policy", key, "RS384")["Authorization"]
    assert clients(tmp_path, public).admit(token, "/policy")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key": ECAlgorithm.to_jwk(KEY, as_dict=True) | {"kid": "one"}}, "private"),
        ({"key": {"kty": "oct", "k": "c2VjcmV0", "kid": "one"}}, "shared"),
        ({"key": PUBLIC | {"kid": None}}, "kid"),
        ({"key": PUBLIC | {"x": "AAAA"}}, "no JSON Web Key"),
        ({"url": "afa.example"}, "url"),
    ],
)
def test_a_faulty_file_of_clients_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        clients(tmp_path, **changes)


def test_another_sites_page_cannot_write_to_the_log(tmp_path):
    log = tmp_path / "log"
    for origin, status in (ORIGIN, 403), ("http://localhost", 200):
        assert (
            server(log=log).post("/next", json={}, headers={"Origin": origin}).status_code == status
        )
    assert len(lines(log)) == 1


def test_a_silent_server_logs_the_advice_and_gives_none(tmp_path):
    log = tmp_path / "log"
    silent = server(log=log, silent=True)
    call = call_of(EAST, observation("left", 30)) | {"fhirAuthorization": {"access_token": "T0KEN"}}
    assert silent.post(ROUTE, json=call).json() == {"cards": []}
    # Clinicians keep to no budget.
    one = silent.post("/next", json={"case_id": "a", "known": CHART, "budget": 13})
    many = silent.post("/batch", json={"case_ids": ["b"], "cases": [CHART]})
    assert [(a.status_code, list(a.json())) for a in (one, many)] == [(202, ["policy"])] * 2
    assert silent.post("/next", json={}).status_code == 422
    assert silent.post("/batch", json={"cases": [CHART]}).status_code == 422
    assert [silent.get(path).status_code for path in ("/", "/index.html")] == [403, 404]
    hook, *others = lines(log)
    assert (hook["case"], hook["decision"], hook["cards"][0]["indicator"]) == (
        "e1",
        "ill",
        "critical",
    )
    for line, case in zip(others, "ab", strict=True):
        assert (line["case"], line["known"], line["advised"]) == (case, CHART, ["route", "right"])
    assert "T0KEN" not in log.read_text()


def test_the_log_is_private_and_whole_after_a_kill_and_many_clients(tmp_path):
    log = tmp_path / "log"
    log.write_text('{"afa_log":1,"time":"20')
    log.chmod(0o644)
    ward = server(log=log)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: ward.post("/next", json={"case_id": case}), range(24)))
    _, *whole = log.read_text().splitlines()
    assert sorted(int(json.loads(line)["case"]) for line in whole) == list(range(24))
    assert log.stat().st_mode & 0o777 == 0o600
    log.rename(tmp_path / "earlier")
    ward.post("/next", json={})
    assert len(lines(log)) == 1 and log.stat().st_mode & 0o777 == 0o600


def test_the_log_replaces_nothing_and_is_never_served(tmp_path):
    (tmp_path / "cases.csv").write_text("a,b\n")
    for path, cause in (tmp_path / "cases.csv", "exists"), (PAGE_FOLDER / "log", "page"):
        with pytest.raises(InputError, match=cause):
            Log(path, [], PAGE_FOLDER)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """A saved policy, and a log of 30 cases. A third lack the test that the policy asks for."""
    folder, policy = tmp_path_factory.mktemp("pilot"), coded_policy()
    policy.save(folder / "policy")
    ward = server(policy, log=folder / "log", identity=load_identified(folder / "policy")[1])
    for case in range(30):
        result = observation("left" if case % 3 else "right", case % 2 * 2 - 1 + case / 100)
        (card,) = cards(ward, call_of(EAST, result, case=f"{case:03}"))
    cards(ward, call_of(observation("route", "north"), case="unread"))
    cards(ward, call_of(EAST, observation("left", -70), case="003"))  # ordered, but impossible
    overridden = {"card": card["uuid"], "outcome": "overridden"}
    feedback = {"feedback": [overridden | {"outcomeTimestamp": "2024-01-31T08:30:00Z"}] * 2}
    assert ward.post(f"{ROUTE}/feedback", json=feedback).status_code == 200
    with (folder / "log").open("a") as file:
        file.write('{"afa_log":1,')
    return folder


@pytest.fixture
def pilot(logged, monkeypatch):
    monkeypatch.chdir(logged)
    return logged


def evaluated(folder, *words):
    assert main(["evaluate", "policy", *words, "--out", "out"]) == 0
    return json.loads((folder / "out/metrics.json").read_text())


@pytest.mark.slow
def test_the_log_is_evaluated_with_the_outcomes_that_have_arrived(pilot):
    assert evaluated(pilot, "log")["pilot"]["without_outcome"] == 30
    rows = [f"{case},{('well', 'ill')[case % 2] if case < 24 else ''}" for case in range(26)]
    (pilot / "outcomes.csv").write_text("\n".join(["case_id,state", *rows, "77,ill"]))
    found = evaluated(pilot, "outcomes.csv", "--log", "log")
    counts = {"cases": 30, "without_outcome": 6, "unfinished": 10, "never_advised": 1}
    counts |= {"outcomes_without_case": 1, "damaged": 1, "overridden": 1}
    assert found["pilot"].items() >= counts.items()
    assert (found["cases"], found["unlabelled"]) == (24, 6)
    assert found["pilot"]["tests"]["left"] == {"both": 21, "policy_only": 9, "clinicians_only": 0}
    assert found["pilot"]["same_tests"]["value"] == pytest.approx(2 / 3)
    assert "Clinicians only" in (pilot / "out/report.html").read_text()


def test_outcomes_that_do_not_fit_the_log_are_refused(pilot, capsys):
    tables = {"nr,state\n1,ill": "case_id", "case_id,state\n1,ill\n01,well": "one row"}
    for table, cause in (tables | {"case_id,state\nx,ill": "none is in the log"}).items():
        (pilot / "outcomes.csv").write_text(table)
        assert main(["evaluate", "policy", "outcomes.csv", "--log", "log", "--out", "out"]) != 0
        assert cause in capsys.readouterr().err
    assert main(["serve", "policy", "--silent"]) != 0
    assert "--log" in capsys.readouterr().err
