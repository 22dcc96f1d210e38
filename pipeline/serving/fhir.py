"""The parts of FHIR R4 resources that a hook reads. All else in them is passed over."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, AwareDatetime, BaseModel, BeforeValidator, Field

from afa.core.errors import InputError

LOINC = "http://loinc.org"
_LOINC_CODE = re.compile(r"[0-9]{1,7}-[0-9]")
_DAY = re.compile(r"([12][0-9]{3})(?:-([0-9]{2})(?:-([0-9]{2}))?)?")


class IncompleteError(InputError):
    """The prefetch lacks what the policy needs, and afa fetches nothing itself."""


def _span(written: Any) -> Any:
    """A day, month or year is on the server's calendar; one that has begun ends by now."""
    if not isinstance(written, str):
        raise ValueError("a time is text, such as 2024-01-31T08:30:00+01:00")
    if not (found := _DAY.fullmatch(written)):
        return written, written
    year, month, day = (int(part or 1) for part in found.groups())
    first = datetime(year, month, day).astimezone()
    days = 1 if found[3] else 31 if found[2] else 366
    return first, max(first, min(first + timedelta(days, seconds=-1), datetime.now(UTC)))


# The first and the last moment that a FHIR time may mean.
Span = Annotated[tuple[AwareDatetime, AwareDatetime], BeforeValidator(_span)]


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
    quantity: Quantity | None = _first("valueQuantity")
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
    collected: Span | None = _first(
        "effectiveDateTime", "effectiveInstant", "effectivePeriod.end", "effectivePeriod.start"
    )
    issued: Span | None = None
    component: tuple[Component, ...] = ()
    # Patient
    gender: str | None = None
    birthDate: str | None = None
    deceased: bool | str | None = _first("deceasedBoolean", "deceasedDateTime")
    # Encounter
    start: Span | None = _first("period.start")
    end: Span | None = _first("period.end")
    # ServiceRequest
    authoredOn: Span | None = None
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
