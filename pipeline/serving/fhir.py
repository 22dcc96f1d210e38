"""The parts of FHIR R4 resources that a hook reads. All else in them is passed over."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field, PlainValidator

from afa.core.errors import InputError

LOINC = "http://loinc.org"
_LOINC_CODE = re.compile(r"[0-9]{1,7}-[0-9]")
_DAY = re.compile(r"([12][0-9]{3})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")
_EARLIEST_ZONE, _LATEST_ZONE = timezone(timedelta(hours=14)), timezone(timedelta(hours=-12))


class IncompleteError(InputError):
    """The prefetch lacks what the policy needs, and afa fetches nothing itself."""


class Span(NamedTuple):
    """The first and the last moment that a FHIR time may mean."""

    first: datetime
    last: datetime
    faulty: bool = False  # it lacks its zone, or cannot be read at all

    def end_by(self, now: datetime) -> datetime:
        """What has been recorded on a day that has begun was over by now."""
        return max(self.first, min(self.last, now))


def _span(written: Any) -> Span:
    """A day, month or year is on the server's calendar. No time refuses a call, as that would
    hide the chart's critical values.
    """
    try:
        if found := _DAY.fullmatch(written):
            year, month, day = (int(part or 1) for part in found.groups())
            first = datetime(year, month, day).astimezone()
            days = 1 if found[3] else 31 if found[2] else 366
            return Span(first, first + timedelta(days, seconds=-1))
        time = datetime.fromisoformat(written)
    except (TypeError, ValueError):
        return Span(datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC), faulty=True)
    if time.tzinfo:
        return Span(time, time)
    return Span(time.replace(tzinfo=_EARLIEST_ZONE), time.replace(tzinfo=_LATEST_ZONE), faulty=True)


Time = Annotated[Span, PlainValidator(_span)]


def _first(*paths: str) -> Any:
    """The first of these elements that a resource has, or None."""
    return Field(None, validation_alias=AliasChoices(*(AliasPath(*p.split(".")) for p in paths)))


class Coding(BaseModel, frozen=True):
    system: str | None = None
    code: str | None = None
    display: str | None = None

    @staticmethod
    def listed(code: str) -> "Coding":
        """Of the price list's 2524-7, 50813 (in any system) or `SYSTEM|CODE`."""
        system, _, code = code.rpartition("|")
        return Coding(system=system or (LOINC if _LOINC_CODE.fullmatch(code) else None), code=code)

    @property
    def token(self) -> str:
        return f"{self.system}|{self.code}" if self.system else str(self.code)


class Concept(BaseModel, frozen=True):
    coding: tuple[Coding, ...] = ()
    text: str | None = None

    @property
    def tokens(self) -> set[str]:
        """Each code with its system and without, as a search would find it."""
        return {token for one in self.coding if one.code for token in (one.token, one.code)}


class Quantity(BaseModel):
    value: Annotated[float, Field(strict=True, gt=-1e30, lt=1e30)] | None = None
    comparator: Literal["<", "<=", ">=", ">"] | None = None
    unit: str | None = None
    code: str | None = None


class Component(BaseModel):
    code: Concept = Concept()
    # A malformed one stays a dictionary, and spoils only its own test.
    quantity: Quantity | dict[str, Any] | None = Field(
        default=None, validation_alias="valueQuantity", union_mode="left_to_right"
    )
    count: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = _first("valueInteger")
    text: bool | str | None = _first("valueBoolean", "valueString", "valueDateTime", "valueTime")
    concept: Concept | None = _first("valueCodeableConcept")
    unfit: Any = _first("valueRange", "valueRatio", "valueSampledData", "valuePeriod")
    absent: Concept | None = _first("dataAbsentReason")


class Resource(Component):
    """Any of those that a hook is given, as one model: a bundle may mix them."""

    resourceType: str
    id: str | None = None
    status: str | None = None
    subject: dict[str, Any] | None = None
    # Observation. A timed collection is whole at its end.
    collected: Time | None = _first(
        "effectiveDateTime", "effectiveInstant", "effectivePeriod.end", "effectivePeriod.start"
    )
    issued: Time | None = None
    component: tuple[Component, ...] = ()
    # Patient
    gender: str | None = None
    birthDate: str | None = None
    deceased: bool | str | None = _first("deceasedBoolean", "deceasedDateTime")
    # Encounter
    start: Time | None = _first("period.start")
    end: Time | None = _first("period.end")
    # ServiceRequest
    authoredOn: Time | None = None
    doNotPerform: bool = False
    # Bundle
    total: int | None = None
    link: tuple[dict[str, Any], ...] = ()  # a patient has others
    entry: tuple["Entry", ...] = ()
    # OperationOutcome
    issue: tuple[dict[str, Any], ...] = ()

    @property
    def is_paged(self) -> bool:
        more = any(link.get("relation") == "next" for link in self.link)
        return more or (self.total or 0) > len(self.entry)

    def resources(self, kind: str, patient: str) -> Iterator["Resource"]:
        """Of a bundle."""
        for resource in (entry.resource for entry in self.entry if entry.resource):
            if any(issue.get("severity") in ("error", "fatal") for issue in resource.issue):
                raise IncompleteError(f"the record system reports an error among the {kind}s")
            if resource.resourceType == kind:
                yield resource.of(patient)

    def of(self, patient: str) -> "Resource":
        whose = str((self.subject or {}).get("reference"))
        whose = f"Patient/{self.id or patient}" if self.resourceType == "Patient" else whose
        if "/" in whose and f"/Patient/{patient}/" not in f"/{whose}/":
            raise InputError(f"the request has another patient's {self.resourceType}")
        return self


class Entry(BaseModel):
    resource: Resource | None = None
