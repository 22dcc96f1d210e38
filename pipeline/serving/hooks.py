"""CDS Hooks, apart from HTTP: what the service offers, and its cards for one call."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote as in_url

import numpy as np
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from afa.core.errors import InputError
from afa.core.records import LAST
from afa.reading.cells.spelling import listing
from afa.running.alerts import Alert, alerts_of
from afa.running.case import Case
from pipeline.serving.cards import Card, Cards
from pipeline.serving.chart import Chart, Reader
from pipeline.serving.fhir import IncompleteError, Resource, tokens
from pipeline.serving.following import follow, logged_advice, priced_with
from pipeline.serving.log import Line
from pipeline.serving.messages import Request
from pipeline.serving.service import Service, round_prices

SERVICE_ID = "afa"
HOOKS = {
    "patient-view": "Suggests the next tests for predicting {}, or gives the prediction.",
    "order-select": "Says whether the tests that are being ordered help to predict {}.",
}
MOST_RESOURCES = 1000


class Context(BaseModel):
    patientId: str = Field(min_length=1)
    userId: str = ""
    encounterId: str | None = None
    selections: list[str] = []
    draftOrders: Resource = Resource(resourceType="Bundle")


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

    @model_validator(mode="after")
    def _names_what_was_accepted(self) -> "Feedback":
        if self.outcome == "accepted" and not self.acceptedSuggestions:
            raise ValueError("an accepted card needs acceptedSuggestions")
        return self


class FeedbackRequest(BaseModel):
    feedback: list[Feedback]


class Hooks:
    def __init__(self, service: Service, window: float | None) -> None:
        self._service = service
        self._method, self._budget, warning = service.limits(Request())
        self._schema = schema = self._method.schema
        self._reader = Reader(self._method, window)
        self._cards = Cards(schema, self._reader.sources, service.identity.id, warning)
        self._unread = {c.name for c in schema.columns if not self._reader.is_read(c.name)}
        features = np.array(schema.features)[schema.price_list.free]
        free = [name for feature in features for name in feature.columns if not schema.image]
        profile, names = self._method.profile, [column.name for column in schema.columns]
        # The policy has not learned what to make of a case without these.
        self._required = [n for n in free if not profile or not profile.empty[names.index(n)]]
        lacking = [name for name in free if name in self._unread]
        self.has_codes = bool(self._reader.codes)
        self.unfit = None  # why no service is offered
        if lacking or not self.has_codes:
            whose = listing(lacking) if self.has_codes else "the tests"
            self.unfit = f"CDS Hooks needs a `code` in the price list for {whose}; then train again"

    def discover(self) -> dict[str, Any]:
        codes = ",".join(in_url(code, safe=":/") for code in sorted(self._reader.codes))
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
        offered = {} if self.unfit else HOOKS
        return {
            "services": [
                about | {"hook": hook, "description": words.format(self._schema.label)}
                for hook, words in offered.items()
            ]
        }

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
        self._service.record(
            Line(policy=self._service.identity.id, route="feedback", feedback=given)
        )

    def _answer(self, request: HookRequest, line: Line) -> list[Card]:
        if re.search(r"(?:^|/)(?:Patient|RelatedPerson)/", request.context.userId):
            line.withheld = "The user is not a clinician."
            return []
        chart = self._read(request)
        line.hours, line.known = chart.hours, chart.results
        line.ordered = [feature.name for feature in priced_with(self._schema, chart.ordered)]
        # Critical values are told also where the policy has not asked for them, or cannot advise.
        alerts, advice = self._critical(chart), []
        try:
            case, given = self._follow(chart)
            vars(line).update(logged_advice(self._schema, case))
            alerts += case.alerts
            advice = self._advise(request.context, chart, case, given, bool(alerts))
        except InputError as error:
            line.withheld = str(error)
        # One result may be both the latest, and the last before the decision.
        once = {alert.text.replace(LAST, ""): alert for alert in alerts}
        alerts = sorted(once.values(), key=lambda alert: alert.kind != "critical")
        line.alerts = [alert.text for alert in alerts]
        return [*map(self._cards.alert, alerts), *advice]

    def _critical(self, chart: Chart) -> list[Alert]:
        stored, unchecked = np.full(self._schema.width, np.nan, dtype=np.float32), []
        for slot, column in enumerate(self._schema.columns):
            if isinstance(value := chart.latest.get(column.name), float):
                stored[slot] = value
            elif value and (column.critical_low, column.critical_high) != (None, None):
                text = f"Not checked for a critical value: {value}"
                unchecked.append(Alert("unusual", (column.name,), text))
        return [a for a in alerts_of(self._method, stored) if a.kind == "critical"] + unchecked

    def _read(self, request: HookRequest) -> Chart:
        now, whose = datetime.now(UTC), request.context.patientId
        patient = _prefetched(request, "patient", "Patient").of(whose)
        start, ended = now, patient.deceasedBoolean or bool(patient.deceasedDateTime)
        if self._schema.records:
            encounter = _prefetched(request, "encounter", "Encounter").of(whose)
            if encounter.period.start is None:
                raise IncompleteError("the encounter has no start, from which decisions are timed")
            start, end = encounter.period.start[0], encounter.period.end
            ended |= encounter.status in ("finished", "cancelled") or bool(end and end[1] < now)
        decision, since = self._reader.moments(start, now)
        bundle = _prefetched(request, "observations", "Bundle")
        observations = list(bundle.resources("Observation", whose))
        times = [one.collected[0] for one in observations if one.collected]
        # Later pages do not matter once the newest come first, and reach back far enough.
        if bundle.is_paged and not (times and times[-1] < since and times == sorted(times)[::-1]):
            raise IncompleteError("the observations go on in another page; send them in one")
        chart = self._reader.read(patient, observations, start, now)
        if (orders := request.prefetch.get("orders")) and not orders.has_failed:
            recent = (
                order
                for order in orders.resources("ServiceRequest", whose)
                if order.status == "active"
                and (not order.authoredOn or order.authoredOn[1] >= decision - self._reader.window)
            )
            chart.pending |= self._columns_of(recent) - chart.values.keys()
        if ended:
            chart.closed, chart.latest = "The case has ended.", {}
        return chart

    def _follow(self, chart: Chart) -> tuple[Case, set[str]]:
        if chart.closed:
            raise InputError(chart.closed)
        case, given = follow(self._method, self._budget, chart)
        if lacking := [name for name in self._required if name not in given]:
            raise InputError(f"There is no recent {listing(lacking)}, which training always had.")
        if blind := [f.name for f in case.next_round() if self._unread.issuperset(f.columns)]:
            raise InputError(f"The policy asks for {listing(blind)}, which has no `code`.")
        return case, given

    def _advise(
        self, context: Context, chart: Chart, case: Case, given: set[str], doubt: bool
    ) -> list[Card]:
        drafts = list(context.draftOrders.resources("ServiceRequest", context.patientId))
        if prices := round_prices(case):
            taken = chart.pending | self._columns_of(drafts) | (chart.values.keys() - given)
            wanted = {f: price for f, price in prices.items() if taken.isdisjoint(f.columns)}
            whose = {"subject": f"Patient/{context.patientId}"}
            if context.encounterId:
                whose["encounter"] = f"Encounter/{context.encounterId}"
            return [self._cards.order(wanted, case.reason, whose)] if wanted else []
        reason = str(case.reason)
        if unused := chart.results.keys() - given:
            reason += f" It did not ask for {listing(sorted(unused))}."
            other = Case(self._method, 0, chart.results).decision
            if not self._schema.numbers and other != case.decision:
                reason, doubt = f"{reason} With those results too, it would decide {other}.", True
        cards = [self._cards.decision(case, reason, doubt)]
        for order in drafts if case.stopped == "decided" and not doubt else ():
            features = priced_with(self._schema, self._columns_of([order]))
            if features and (name := f"ServiceRequest/{order.id}") in context.selections:
                cards.append(self._cards.needless(features, name, reason))
        return cards

    def _columns_of(self, orders: Iterable[Resource]) -> set[str]:
        named = {token for order in orders if not order.doNotPerform for token in order.code.tokens}
        sources = self._reader.sources.items()
        return {name for name, source in sources if not named.isdisjoint(tokens(source.test.codes))}


def _prefetched(request: HookRequest, key: str, kind: str) -> Resource:
    found = request.prefetch.get(key)
    if found is None and kind == "Bundle" and key in request.prefetch:
        return Resource(resourceType=kind)  # null says that the search found nothing
    if found is None or found.resourceType != kind:
        raise IncompleteError(f"the prefetch has no {kind} under {key!r}; /cds-services lists it")
    return found
