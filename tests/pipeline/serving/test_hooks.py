"""CDS Hooks, as a record system calls it."""

import socket
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from afa.core.method import Method
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.policy import Policy, method_of
from afa.running.observations import encode_known
from afa.selectors.lists import FixedOrder
from pipeline.serving.chart import Reader
from pipeline.serving.fhir import Resource
from pipeline.serving.following import follow
from pipeline.serving.pilot import Pilot
from tests.core.test_hospital_rules import random_world
from tests.pipeline.serving.helpers import IDENTITY, client, ward_policy
from tests.pipeline.serving.record_system import (
    CODES,
    PANEL,
    ROUTE,
    ago,
    bundle,
    call_of,
    cards,
    checked,
    coded_policy,
    concept,
    observation,
    order,
    server,
    suggested,
)
from tests.reading.records import samples

EAST = observation("route", "east")
ABSENT = {"dataAbsentReason": concept("not-performed", "urn:absent")}


@pytest.fixture(scope="module")
def ward():
    return server()


def known(*observations, policy=None):
    reader, now = Reader(method_of(policy or coded_policy()), None), datetime.now(UTC)
    patient, found = map(Resource.model_validate, call_of(*observations)["prefetch"].values())
    own = list(found.resources("Observation", "p1"))
    return reader.read(patient, own, (), start=now, now=now).results


def test_discovery_asks_for_the_listed_codes(ward):
    services = ward.get("/cds-services").json()["services"]
    assert [(one["id"], one["hook"]) for one in services] == [
        ("afa", "patient-view"),
        ("afa", "order-select"),
    ]
    search = services[0]["prefetch"]["observations"]
    assert search.startswith("Observation?patient={{context.patientId}}&")
    assert "http://loinc.org%7C2-2" in search and PANEL not in search


def test_a_policy_whose_free_columns_cannot_be_read_is_not_offered():
    for one in client(ward_policy()), server(coded_policy(age={"codes": (PANEL,)})):
        assert one.get("/cds-services").json() == {"services": []}
        refused = one.post(ROUTE, json=call_of())
        assert refused.status_code == 404 and "`code`" in refused.text


def test_a_case_goes_from_order_to_order_to_its_decision(ward):
    assert suggested(cards(ward, call_of())) == ["1-1"]
    (card,) = cards(ward, call_of(EAST))
    assert suggested([card]) == ["2-2"] and "12.10" in card["suggestions"][0]["label"]
    request = card["suggestions"][0]["actions"][0]["resource"]
    assert request["subject"] == {"reference": "Patient/p1"} and request["reasonCode"]
    for value, decision in (-1, "well"), (1, "ill"):
        (card,) = cards(ward, call_of(EAST, observation("left", value)))
        assert card["summary"].endswith(decision) and "suggestions" not in card


def test_a_round_suggests_only_what_is_still_to_order():
    rounds = server(coded_policy(rounds=1))
    assert suggested(cards(rounds, call_of())) == ["1-1", "2-2", "3-3"]
    assert suggested(cards(rounds, call_of(EAST, drafts=[order("2-2")]))) == ["3-3"]
    assert suggested(cards(rounds, call_of(orders=bundle([order("3-3", "active")])))) == [
        "1-1",
        "2-2",
    ]


def test_a_panel_is_ordered_by_its_own_code_or_else_test_by_test(ward):
    call = call_of(EAST, observation("left", 0), observation("right", 0))
    assert suggested(cards(ward, call)) == [PANEL]
    apart = server(coded_policy(smoker={"codes": ("5-5",)}))
    assert suggested(cards(apart, call)) == ["4-4", "5-5"]


@pytest.mark.parametrize(
    ("fields", "codes"),
    [
        ({"value": -1, "status": "entered-in-error"}, ["2-2"]),
        ({"value": -1, "hours": 25}, ["2-2"]),
        ({"value": -1, "hours": -3}, ["2-2"]),
        ({"value": -1, "code": concept("2-2", "urn:local")}, ["2-2"]),
        ({"value": -1, "status": "preliminary"}, []),
        ({"status": "registered"}, []),
        ({"dataAbsentReason": concept("temp-unknown", "urn:absent")}, []),
        (ABSENT, ["3-3"]),
        ({"value": -1, "status": "cancelled"}, ["3-3"]),
        ({"valueString": "haemolysed"}, ["3-3"]),
    ],
)
def test_only_a_final_and_recent_result_decides(ward, fields, codes):
    found = cards(ward, call_of(EAST, observation("left", **fields)))
    assert suggested(found) == codes and len(found) == len(codes)


def test_a_longer_window_keeps_an_older_result():
    call = call_of(EAST, observation("left", -1, hours=25))
    assert cards(server(window=48), call)[0]["summary"].endswith("well")


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"value": 0.002, "unit": "[IU]/L"}, 2),
        ({"value": 2, "unit": "u[iU]/mL"}, 2),
        ({"valueQuantity": {"value": 3, "comparator": "<", "unit": "mU/l"}}, 1.5),
        ({"valueQuantity": {"value": 3, "comparator": ">=", "unit": "mU/l"}}, 3),
    ],
)
def test_values_are_read_in_the_columns_unit(fields, value):
    assert known(observation("left", **fields))["left"] == pytest.approx(value)


def test_a_result_with_only_a_day_counts_while_all_of_that_day_is_in_the_window():
    def offered(days_ago):
        day = str(date.today() - timedelta(days=days_ago))
        call = call_of(EAST, observation("left", -1, effectiveDateTime=day))
        return cards(server(window=72), call)[0]["summary"]

    assert offered(0).endswith("well") and not offered(4).endswith("well")


def test_components_count_and_the_latest_report_of_the_latest_sample():
    parts = [
        {"code": concept("4-4"), "valueInteger": 3},
        {"code": concept("5-5"), "valueBoolean": True},
    ]
    taken = {"effectiveDateTime": ago(3)}
    found = known(
        observation(PANEL, component=parts),
        observation("left", 1, status="corrected", issued=ago(1), **taken),
        observation("left", 2, issued=ago(2), **taken),
        observation("left", 3, hours=5),
        observation("right", 1, status="amended", **taken),
        observation("right", 2, **taken),
    )
    assert found == {"age": 50, "noise": 3, "smoker": "yes", "left": 1, "right": 1}


@pytest.mark.parametrize(
    ("newest", "cause"),
    [
        (observation("left", 1, "mg/dL"), "mg/dL"),
        (observation("left", valueQuantity={"value": 1}), "no unit"),
        (observation("left", valueInteger=1), "no unit"),
        (observation("left", valueQuantity={"value": 1, "code": "mg/dL", "unit": "mU/L"}), "mg/dL"),
        (observation("left", valueString="1,5"), "left"),
        (observation("left", valueRange={"low": {"value": 1}}), "range"),
        (observation("left", -70), "left"),
        (observation("route", "north", hours=0.5), "categories"),
    ],
)
def test_a_result_that_cannot_be_read_gives_no_advice(ward, newest, cause):
    answer = ward.post(ROUTE, json=call_of(EAST, observation("left", -1, hours=4), newest)).json()
    assert all(card["summary"].startswith("Not checked") for card in answer["cards"])
    assert cause in answer["extension"]["afa.withheld"]


def test_no_card_without_an_age_for_the_dead_or_for_the_patient(ward):
    patient = call_of()["prefetch"]["patient"]
    for change in {"birthDate": "1970"}, {"deceasedBoolean": True}:
        assert cards(ward, call_of(patient=patient | change)) == []
    call = call_of()
    call["context"]["userId"] = "Patient/p1"
    assert cards(ward, call) == []


def test_a_merged_patient_with_a_long_history_is_served(ward):
    call = call_of(EAST)
    merged = {"other": {"reference": "Patient/p0"}, "type": "replaces"}
    call["prefetch"]["patient"]["link"] = [merged]
    old = {"resource": observation("left", 1, hours=99, text={"div": "x" * 3000})}
    call["prefetch"]["observations"]["entry"] += [old] * 999
    assert suggested(cards(ward, call)) == ["2-2"]


def test_a_test_that_failed_is_worth_repeating_and_no_result_at_all_asks_for_a_review(ward):
    sure = observation("left", -1), observation("right", -1), observation("noise", 1)
    (card,) = cards(ward, call_of(observation("route", **ABSENT), *sure, drafts=[order("1-1")]))
    assert card["summary"].startswith("Predicted")
    (card,) = cards(ward, call_of(*(observation(name, **ABSENT) for name in CODES)))
    assert "review" in card["summary"]


def test_sex_is_read_only_where_its_spelling_is_certain():
    assert known(policy=coded_policy(smoker={"codes": ("male=no", "female=yes")})) == {
        "age": 50,
        "smoker": "no",
    }
    worded = coded_policy(route={"codes": ("46098-0",), "categories": ("F", "M")})
    assert known(policy=worded)["route"] == "M"
    assert "noise" not in known(policy=coded_policy(noise={"codes": ("46098-0",)}))


def test_a_critical_value_comes_first_though_the_policy_never_asked_for_it(ward):
    west = observation("route", "west"), observation("right", -1)
    critical = observation("left", 30, status="preliminary")
    first, decision = cards(ward, call_of(*west, critical, drafts=[order(PANEL)]))
    assert first["indicator"] == "critical" and "30" in first["summary"]
    assert decision["indicator"] == "warning" and "Sure" not in decision["detail"]
    other_unit = cards(ward, call_of(*west, observation("left", 30, "mg/dL")))
    assert [card["indicator"] for card in other_unit] == ["warning", "warning"]
    over = observation("left", valueQuantity={"value": 20, "comparator": ">", "unit": "mU/L"})
    assert cards(ward, call_of(*west, over))[0]["indicator"] == "critical"
    unreadable = observation("route", "north")
    assert [card["indicator"] for card in cards(ward, call_of(unreadable, critical))] == [
        "critical"
    ]


def test_a_test_adds_little_only_once_the_policy_is_sure(ward):
    drafts = [order(PANEL), order("3-3")]
    _, card = cards(ward, call_of(EAST, observation("left", -1), drafts=drafts))
    assert "noise" in card["summary"]
    assert card["suggestions"][0]["actions"][0]["resourceId"] == f"ServiceRequest/o{PANEL}"
    assert suggested(found := cards(ward, call_of(EAST, drafts=drafts))) == ["2-2"]
    assert len(found) == 1


def test_an_incomplete_prefetch_gets_412_and_nothing_is_fetched(ward):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        more = {"link": [{"relation": "next", "url": address}]}
        issue = {"severity": "error", "code": "timeout"}
        failure = checked({"resourceType": "OperationOutcome", "issue": [issue]})
        partial = bundle([EAST], **more), bundle([EAST], total=2), failure, bundle([EAST, failure])
        calls = [call_of(observations=one) for one in partial]
        for call in *calls, call_of(patient=None), call_of() | {"prefetch": {}}:
            assert ward.post(ROUTE, json=call | {"fhirServer": address}).status_code == 412
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    far_enough = bundle([EAST, observation("left", 1, hours=99)], **more)
    assert suggested(cards(ward, call_of(observations=far_enough))) == ["2-2"]
    assert suggested(cards(ward, call_of(observations=None))) == ["1-1"]


def test_a_faulty_request_is_refused_by_its_place(ward):
    others = [
        call_of(EAST | {"subject": {"reference": one}}) for one in ("Patient/p12", "Group/p1")
    ]
    faults = [(other, "another patient") for other in others]
    for call, cause in *faults, (unchecked(EAST | {"code": "1-1"}), "'code'"), ({}, "hook"):
        answer = ward.post(ROUTE, json=call)
        assert answer.status_code == 422 and cause in answer.json()["error"]


def unchecked(*observations, **prefetch):
    """A call with resources that break FHIR's rules."""
    return call_of(observations=unchecked_bundle(*observations), **prefetch)


def unchecked_bundle(*resources):
    return {"resourceType": "Bundle", "entry": [{"resource": one} for one in resources]}


def zoneless(hours):
    return ago(hours).removesuffix("+00:00")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"effectiveDateTime": zoneless(1)}, "zone"),
        ({"effectiveDateTime": zoneless(-9)}, "zone"),  # an hour ago, in Sydney
        ({"effectiveDateTime": "yesterday"}, "time"),
        ({"issued": zoneless(1)}, "zone"),
        ({"valueQuantity": {"value": "1,5"}}, "quantity"),
    ],
)
def test_a_faulty_result_withholds_the_advice_and_hides_no_critical_value(ward, fault, cause):
    answer = ward.post(ROUTE, json=unchecked(EAST | fault, observation("left", 30))).json()
    assert [card["indicator"] for card in answer["cards"]] == ["critical"]
    assert all(word in answer["extension"]["afa.withheld"] for word in ("route", cause))


@pytest.mark.parametrize("hours", [-9, 1, 30])
def test_a_critical_value_is_told_if_in_any_zone_it_is_the_latest(ward, hours):
    critical = observation("left", 30, effectiveDateTime=zoneless(hours))
    (card,) = cards(ward, unchecked(EAST, critical, observation("left", 1, hours=20)))
    assert card["indicator"] == "critical"


def test_a_critical_value_is_told_if_part_of_its_day_is_in_the_window():
    day = (datetime.now() - timedelta(hours=47.9)).date()
    call = call_of(observation("left", 30, effectiveDateTime=str(day)))
    assert cards(server(window=48), call)[0]["indicator"] == "critical"


def test_a_time_without_a_zone_does_no_harm_where_no_zone_would_matter(ward):
    old = observation("left", 30, effectiveDateTime=zoneless(40))
    unasked = observation("noise", 1, effectiveDateTime=zoneless(1))
    assert suggested(found := cards(ward, unchecked(EAST, old, unasked))) == ["2-2"]
    assert len(found) == 1
    placed = order("2-2", "active") | {"authoredOn": zoneless(1)}
    assert cards(ward, call_of(EAST, orders=unchecked_bundle(placed))) == []


@pytest.mark.parametrize("seed", [seed for seed in range(18) if seed % 3 < 2])
def test_following_a_record_keeps_the_rules_as_a_batch_does(seed):
    world = replace(random_world(seed), given=np.zeros((30, 7), dtype=bool))
    trace = world.run()
    for row in range(8):
        values = {name: None if np.isnan(v) else v for name, v in world.chart(row).items()}
        case, _ = follow(world.method, world.method.budget, values)
        assert not case.next_round() and case.spent == trace.spent[row, -1]
        assert case.probabilities[1] == pytest.approx(trace.probabilities[row, -1, 1], abs=1e-6)


@dataclass(frozen=True)
class Even:
    def predict(self, state):
        return np.tile([0.4, 0.6], (len(state.known), 1))


@pytest.fixture(scope="module")
def recorded():
    units = [samples.UNITS.get(name) for name in samples.PRICES["column"]]
    prices = samples.PRICES.with_columns(code="column", unit=pl.Series(units))
    cases, results = samples.hospital()
    # Between two words for one sample, training's choice is arbitrary.
    twice = ~pl.struct("stay_id", "test", "collected").is_first_distinct()
    results = results.filter(~twice | (pl.col("test") != "urine"))
    dataset, _ = samples.read(cases, results, prices, at=["12h", "36h"], window="12h")
    schema = dataset.schema
    lactate = FixedOrder([[feature.name for feature in schema.features].index("lactate")])
    method = SavedMethod.of(Method(schema, lactate, Even()))
    profile = TrainingProfile.of(schema, samples.in_order(dataset))
    return replace(method, profile=profile), cases, results, samples.in_order(dataset)


def test_a_stay_is_read_as_training_read_it(recorded):
    method, cases, results, trained = recorded
    reader = Reader(method, window=None)
    for row in range(2, len(trained)):
        stay, start = row // 2, samples.began(row // 2).replace(tzinfo=UTC)
        own = [
            observation(
                test,
                float(value) if unit else value,
                unit,
                effectiveDateTime=f"{collected.isoformat()}Z",
                issued=f"{reported.isoformat()}Z",
            )
            for _, test, value, unit, collected, reported in results.filter(stay_id=stay).rows()
        ]
        born = f"{start.year - cases['age'][stay]}-01-01"
        chart = reader.read(
            Resource(resourceType="Patient", birthDate=born),
            [Resource.model_validate(one) for one in own],
            (),
            start=start,
            now=start + timedelta(hours=(24, 48)[row % 2]),
        )
        np.testing.assert_allclose(encode_known(method.schema, chart.values), trained.values[row])


def test_a_policy_for_records_advises_only_within_its_windows(recorded):
    icu = server(Policy(recorded[0], "fixed_list"))

    def at(hours, *observations, status="in-progress"):
        stay = {"resourceType": "Encounter", "status": status, "class": {"code": "IMP"}}
        return call_of(*observations, encounter=checked(stay | {"period": {"start": ago(hours)}}))

    assert [len(cards(icu, at(hours))) for hours in (11, 13, 25, 37, 49)] == [0, 1, 0, 1, 0]
    assert cards(icu, at(13, status="finished")) == []
    before, since = (observation("lactate", 2, "mmol/L", hours=hours) for hours in (3, 1))
    assert suggested(cards(icu, at(14, before))) == ["lactate"]
    assert suggested(cards(icu, at(14, since))) == []
    assert icu.post(ROUTE, json=call_of()).status_code == 412


def test_a_stay_with_doubtful_times_gets_its_critical_values_and_no_advice(recorded):
    schema = recorded[0].schema
    columns = [replace(c, critical_high=4) if c.name == "lactate" else c for c in schema.columns]
    method = replace(recorded[0], schema=replace(schema, columns=tuple(columns)))
    icu, high = server(Policy(method, "fixed_list")), observation("lactate", 5, "mmol/L")
    starts = [{"start": zoneless(13)}, {"start": str(date.today())}]
    for period in *starts, {"start": ago(13), "end": zoneless(-2)}:
        call = call_of(high, encounter={"resourceType": "Encounter", "period": period})
        assert [card["indicator"] for card in cards(icu, call)] == ["critical"]


def test_a_pilot_counts_only_the_orders_of_a_decisions_own_window(recorded, tmp_path):
    icu = server(Policy(recorded[0], "fixed_list"), log=tmp_path / "log")
    for case, calls in {"before": (11, 13), "within": (13,), "after": (13, 30)}.items():
        for hours in calls:
            stay = {"resourceType": "Encounter", "period": {"start": ago(hours)}}
            placed = order("lactate", "active") | {"authoredOn": ago(0.5)}
            orders = bundle([placed] if hours != 13 or case == "within" else [])
            cards(icu, call_of(case=case, encounter=stay, orders=orders))
    tests = Pilot(tmp_path / "log", recorded[0].schema, IDENTITY.id).tests
    assert tests == {"lactate": {"both": 1, "policy_only": 2, "clinicians_only": 0}}
