"""A record system's side of CDS Hooks. `fhir.resources` checks what it sends and gets back."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid4

from fastapi.testclient import TestClient
from fhir.resources.R4B import get_fhir_model_class

from afa.core.saved_method import SavedMethod
from afa.policy import Policy, method_of
from pipeline.serving.hooks import Hooks
from pipeline.serving.log import Log
from pipeline.serving.service import Service
from pipeline.serving.web import PAGE_FOLDER, create_app
from tests.pipeline.serving.helpers import IDENTITY, ward_policy

ROUTE = "/cds-services/afa"
CODES = {"route": "1-1", "left": "2-2", "right": "3-3", "noise": "4-4", "smoker": "5-5"}
PANEL = "9-9"


def coded_policy(rounds=None, **changes):
    """It asks for route, then left if that is east or else right, and stops once it is sure."""
    method = method_of(ward_policy(rounds))
    own = {name: {"codes": (code,)} for name, code in CODES.items()} | {"age": {}}
    own["left"] |= {"critical_high": 20}
    for name in ("noise", "smoker"):
        own[name]["codes"] += (PANEL,)
    columns = [replace(c, **own[c.name] | changes.get(c.name, {})) for c in method.schema.columns]
    method = replace(method, schema=replace(method.schema, columns=tuple(columns)))
    return Policy(SavedMethod.of(method).stopping(level=0.95), "stage2")


def server(policy=None, log=None, silent=False, clients=None, window=None, identity=IDENTITY):
    service = Service(
        policy or coded_policy(), identity, log=log and Log(log, [], PAGE_FOLDER), silent=silent
    )
    app = create_app(service, ["localhost"], clients, Hooks(service, window))
    return TestClient(app, base_url="http://localhost")


def ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()


def concept(code, system="http://loinc.org"):
    return {"coding": [{"system": system, "code": code}]}


def observation(name, value=None, unit=None, hours=1, **fields):
    found = {"resourceType": "Observation", "status": "final", "effectiveDateTime": ago(hours)}
    found |= {"code": concept(CODES.get(name, name)), "subject": {"reference": "Patient/p1"}}
    if isinstance(value, str):
        found["valueCodeableConcept"] = {"text": value}
    elif value is not None:
        unit = unit or ("mU/L" if name == "left" else "1")
        found["valueQuantity"] = {
            "value": value,
            "system": "http://unitsofmeasure.org",
            "code": unit,
        }
    return found | fields


def order(code, status="draft"):
    about = {
        "resourceType": "ServiceRequest",
        "id": f"o{code}",
        "status": status,
        "intent": "order",
    }
    return about | {"code": concept(code), "subject": {"reference": "Patient/p1"}}


def checked(resource):
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    return resource


def bundle(resources, **fields):
    entries = {"entry": [{"resource": one} for one in resources]} if resources else {}
    return checked({"resourceType": "Bundle", "type": "searchset"} | entries | fields)


def call_of(*observations, drafts=(), case="e1", **prefetch):
    born = f"{datetime.now().year - 50}-01-01"
    patient = checked({"resourceType": "Patient", "id": "p1", "gender": "male", "birthDate": born})
    context = {"userId": "Practitioner/7", "patientId": "p1", "encounterId": case}
    if drafts:
        context["draftOrders"] = bundle(drafts)
        context["selections"] = [f"ServiceRequest/{drafts[0]['id']}"]
    return {
        "hook": "order-select" if drafts else "patient-view",
        "hookInstance": str(uuid4()),
        "context": context,
        "prefetch": {"patient": patient, "observations": bundle(observations)} | prefetch,
    }


def cards(client, call):
    """Held to the specification's rules for cards, suggestions and actions."""
    answer = client.post(ROUTE, json=call)
    assert answer.status_code == 200, answer.text
    for card in (found := answer.json()["cards"]):
        assert not any(empty in json.dumps(card) for empty in (": null", ': ""', ": []", ": {}"))
        assert UUID(card["uuid"]) and card["source"]["label"] and len(card["summary"]) < 140
        assert card["indicator"] in ("info", "warning", "critical")
        assert ("suggestions" in card) == ("selectionBehavior" in card)
        for suggestion in card.get("suggestions", ()):
            assert UUID(suggestion["uuid"]) and suggestion["label"]
            for action in suggestion["actions"]:
                assert action["description"]
                assert (
                    action["resourceId"]
                    if action["type"] == "delete"
                    else checked(action["resource"])
                )
    return found


def suggested(found):
    """The codes to order."""
    suggestions = (one for card in found for one in card.get("suggestions", ()))
    actions = (action for one in suggestions for action in one["actions"] if "resource" in action)
    return [action["resource"]["code"]["coding"][0]["code"] for action in actions]


def lines(log):
    return [json.loads(line) for line in log.read_text().splitlines()]
