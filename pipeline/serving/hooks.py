"""CDS Hooks, apart from HTTP: what the service offers, and its cards for one call."""

import re
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote as in_url

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field

from afa.core.errors import InputError
from afa.core.records import LAST
from afa.reading.cells.spelling import listing
from afa.running.alerts import Alert, critical_alerts
from afa.running.case import Case, round_prices
from afa.running.reasons import NO_ARROW
from pipeline.serving.cards import Card, Cards
from pipeline.serving.chart import Chart, Reader
from pipeline.serving.fhir import IncompleteError, Resource
from pipeline.serving.following import follow, priced_features, priced_with
from pipeline.serving.log import Line
from pipeline.serving.messages import Request
from pipeline.serving.service import Service

SERVICE_ID = "afa"
HOOKS = {
    "patient-view": "Suggests the next tests for predicting {}, or gives the prediction.",
    "order-select": "Says whether the tests that are being ordered help to predict {}.",
}
MOST_RESOURCES = 1000
NOTHING = Resource(resourceType="Bundle")


class Context(BaseModel):
    patientId: str = Field(min_length=1)
    userId: str = ""
    encounterId: str | None = None
    selections: list[str] = []
    draftOrders: Resource = NOTHING


class HookRequest(BaseModel):
    """`fhirServer` and `fhirAuthorization` are not read, so they cannot be called or logged."""

    hook: Literal["patient-view", "order-select"]
    hookInstance: str
    context: Context
    prefetch: dict[str, Resource | None] = {}


class Feedback(BaseModel):
    card: str
    outcome: Literal["accepted", "overridden"]
    acceptedSuggestions: list[dict[Literal["id"], str]] | None = None
    overrideReason: dict[str, Any] | None = None
    outcomeTimestamp: AwareDatetime


class FeedbackRequest(BaseModel):
    feedback: list[Feedback]


class Hooks:
    def __init__(self, service: Service, window: float | None) -> None:
        self._service = service
        self._method, self._budget, warning = service.limits(Request())
        self._schema = schema = self._method.schema
        self.reader = Reader(self._method, window)
        self._cards = Cards(schema, self.reader, service.identity.id, warning)
        self._priced = {name for feature in priced_features(schema) for name in feature.columns}
        free = {c.name: slot for slot, c in enumerate(schema.columns) if c.name not in self._priced}
        # The policy has not learned what to make of a case without these.
        profile = self._method.profile
        self._required = [n for n, slot in free.items() if not (profile and profile.empty[slot])]
        self.unfit = None  # why no service is offered
        if (lacking := sorted(self.reader.unread & free.keys())) or not self.reader.codes:
            whose = listing(lacking) if self.reader.codes else "the tests"
            self.unfit = f"CDS Hooks needs a `code` in the price list for {whose}; then train again"
        else:  # models load when first used, which takes longer than a record system waits
            follow(self._method, self._budget, {})

    def discover(self) -> dict[str, Any]:
        codes = ",".join(in_url(code, safe=":/") for code in sorted(self.reader.codes))
        mine = "patient={{context.patientId}}&_count=" + str(MOST_RESOURCES)
        prefetch = {
            "patient": "Patient/{{context.patientId}}",
            "observations": f"Observation?{mine}&_sort=-date&code={codes}",
            "orders": f"ServiceRequest?{mine}&status=active",
        }
        if self._schema.records:
            prefetch["encounter"] = "Encounter/{{context.encounterId}}"
        about = {"id": SERVICE_ID, "title": f"Tests for {self._schema.label}", "prefetch": prefetch}
        about["usageRequirements"] = "Send each prefetch whole: it does not call the FHIR server."
        services = [
            about | {"hook": hook, "description": words.format(self._schema.label)}
            for hook, words in HOOKS.items()
        ]
        return {"services": [] if self.unfit else services}

    def answer(self, request: HookRequest) -> dict[str, Any]:
        context, service = request.context, self._service
        line = service.line(request.hook, Request(), context.encounterId or context.patientId)
        line.patient = context.patientId
        try:
            line.cards = self._answer(request, line)
        except InputError as error:
            line.withheld = str(error)
            raise
        finally:
            service.record(line)
        if service.silent:
            return {"cards": []}
        why = {"extension": {"afa.withheld": line.withheld}} if line.withheld else {}
        return {"cards": line.cards} | why

    def take_feedback(self, request: FeedbackRequest) -> None:
        given = [one.model_dump(mode="json", exclude_none=True) for one in request.feedback]
        policy = self._service.identity.id
        self._service.record(Line(policy=policy, route="feedback", feedback=given))

    def _answer(self, request: HookRequest, line: Line) -> list[Card]:
        if re.search(r"(?:^|/)(?:Patient|RelatedPerson)/", request.context.userId):
            line.withheld = "The user is not a clinician."
            return []
        chart = self._read(request)
        line.hours, line.known = chart.hours, chart.results
        unreadable = (n for n, value in chart.values.items() if isinstance(value, InputError))
        line.pending = sorted({*chart.pending, *unreadable})
        # Critical values are told also where the policy has not asked for them, or cannot advise.
        alerts, advice = self._critical(chart), []
        try:
            case, asked = self._follow(chart)
            alerts += case.alerts
            advice = self._advise(request.context, chart, case, asked, doubt=bool(alerts))
            line.advise(self._schema, case)
        except InputError as error:
            line.withheld = str(error)
        # One result may be both the latest, and the last before the decision.
        once = {alert.text.replace(LAST, ""): alert for alert in alerts}
        alerts = sorted(once.values(), key=lambda alert: alert.kind != "critical")
        line.alerts = [alert.text for alert in alerts]
        return [*map(self._cards.alert, alerts), *advice]

    def _critical(self, chart: Chart) -> list[Alert]:
        alerts = []
        for slot, column in enumerate(self._schema.columns):
            if (column.critical_low, column.critical_high) == (None, None):
                continue
            for value in chart.latest.get(column.name, ()):
                if isinstance(value, float):
                    stored = np.full(self._schema.width, np.nan, dtype=np.float32)
                    stored[slot] = value
                    alerts += critical_alerts(self._schema, stored)
                else:
                    text = f"Not checked for a critical value: {value}"
                    alerts.append(Alert("unusual", (column.name,), text))
        return alerts

    def _read(self, request: HookRequest) -> Chart:
        now, whose = datetime.now(UTC), request.context.patientId
        patient = _prefetched(request, "patient", "Patient").of(whose)
        stay = Resource(resourceType="Encounter")
        if self._schema.records:
            stay = _prefetched(request, "encounter", "Encounter").of(whose)
        start = stay.start.first if stay.start and stay.start.first == stay.start.last else None
        bundle = _prefetched(request, "observations", "Bundle")
        observations = list(bundle.resources("Observation", whose))
        # Without orders it only suggests a test again, so it does not insist on them.
        orders = (request.prefetch.get("orders") or NOTHING).resources("ServiceRequest", whose)
        chart = self.reader.read(
            patient, observations, orders, start=start or now, now=now, paged=bundle.is_paged
        )
        if self._schema.records and start is None:
            closed = "The encounter's start lacks its time or its zone, and decisions need both."
            chart = Chart(latest=chart.latest, closed=closed)
        over = stay.status in ("finished", "cancelled") or (stay.end and stay.end.last < now)
        if over or patient.deceased:
            chart.closed, chart.latest = "The case has ended.", {}
        elif stay.end and stay.end.first < now:
            chart.closed = "The case may have ended."
        return chart

    def _follow(self, chart: Chart) -> tuple[Case, set[str]]:
        if chart.closed:
            raise InputError(chart.closed)
        if lacking := [name for name in self._required if chart.values.get(name) is None]:
            raise InputError(f"There is no recent {listing(lacking)}, which training always had.")
        case, asked = follow(self._method, self._budget, chart.values, chart.pending)
        if blind := [f.name for f in case.next_round() if self.reader.unread.issuperset(f.columns)]:
            raise InputError(f"The policy asks for {listing(blind)}, which has no `code`.")
        return case, asked

    def _advise(
        self, context: Context, chart: Chart, case: Case, asked: set[str], doubt: bool
    ) -> list[Card]:
        drafts = list(context.draftOrders.resources("ServiceRequest", context.patientId))
        if prices := round_prices(case):
            taken = chart.pending | self.reader.ordered_by(drafts) | (chart.values.keys() - asked)
            wanted = {f: price for f, price in prices.items() if taken.isdisjoint(f.columns)}
            whose = {"subject": f"Patient/{context.patientId}"}
            if context.encounterId:
                whose["encounter"] = f"Encounter/{context.encounterId}"
            return [self._cards.order(wanted, case.reason, whose)] if wanted else []
        reason, results = case.reason, chart.results
        stopped, text, missed = reason.stopped, str(reason), (asked & self._priced) - results.keys()
        doubt |= stopped == "unavailable" and (bool(missed) or NO_ARROW.sentence in reason)
        if unused := results.keys() - asked:
            text += f" It did not ask for {listing(sorted(unused))}."
            if not self._schema.numbers:
                other = Case(self._method, 0, results).decision
                if other != case.decision:
                    text, doubt = f"{text} With those results too, it would decide {other}.", True
        cards = [self._cards.decision(case.decision, text, doubt)]
        for order in drafts if stopped == "decided" and not doubt else ():
            columns, name = self.reader.ordered_by([order]), f"ServiceRequest/{order.id}"
            features = priced_with(self._schema, columns)
            # A test that it wanted, and could not have, is worth taking again.
            if features and name in context.selections and not columns & missed:
                cards.append(self._cards.needless(features, name, text))
        return cards


def _prefetched(request: HookRequest, key: str, kind: str) -> Resource:
    found = request.prefetch.get(key)
    if found is None and kind == "Bundle" and key in request.prefetch:
        return NOTHING  # null says that the search found nothing
    if found is None or found.resourceType != kind:
        raise IncompleteError(f"the prefetch has no {kind} under {key!r}; /cds-services lists it")
    return found
