"""The parts of FHIR R4 resources that a hook reads. All else in them is passed over."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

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


class Element(BaseModel):
    model_config = ConfigDict(frozen=True)  # or pydantic copies each default, which is slow


class Coding(Element):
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


class Concept(Element):
    coding: tuple[Coding, ...] = ()
    text: str | None = None

    @property
    def tokens(self) -> set[str]:
        """Each code with its system and without, as a search would find it."""
        return {token for one in self.coding if one.code for token in (one.token, one.code)}

    @property
    def words(self) -> list[str]:
        named = (word for one in self.coding for word in (one.display, one.code))
        return list(filter(None, [self.text, *named]))


class Quantity(Element):
    value: Annotated[float, Field(strict=True, gt=-1e30, lt=1e30)] | None = None
    comparator: Literal["<", "<=", ">=", ">"] | None = None
    unit: str | None = None
    code: str | None = None


class Period(Element):
    start: Span | None = None
    end: Span | None = None


class Reference(Element):
    reference: str = ""


class Link(Element):
    relation: str


class Component(Element):
    code: Concept = Concept()
    valueQuantity: Quantity | None = None
    valueInteger: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = None
    valueString: str | None = None
    valueBoolean: bool | None = None
    valueDateTime: str | None = None
    valueTime: str | None = None
    valueCodeableConcept: Concept | None = None
    valueRange: Any = None  # these two are results, but none that a column can hold
    valueRatio: Any = None
    dataAbsentReason: Concept | None = None


class Resource(Component):
    """Any of those that a hook is given, as one model: a bundle may mix them."""

    resourceType: str
    id: str | None = None
    status: str | None = None
    subject: Reference = Reference()
    # Observation
    effectiveDateTime: Span | None = None
    effectiveInstant: Span | None = None
    effectivePeriod: Period | None = None
    issued: Span | None = None
    component: tuple[Component, ...] = ()
    # Patient
    gender: str | None = None
    birthDate: str | None = None
    deceasedBoolean: bool = False
    deceasedDateTime: str | None = None
    # Encounter
    period: Period = Period()
    # ServiceRequest
    authoredOn: Span | None = None
    doNotPerform: bool = False
    # Bundle
    total: int | None = None
    link: tuple[Link, ...] = ()
    entry: tuple["Entry", ...] = ()
    # OperationOutcome
    issue: tuple[dict[str, Any], ...] = ()

    @property
    def collected(self) -> tuple[datetime, datetime] | None:
        period = self.effectivePeriod
        ends = period and (period.end or period.start)  # a timed collection is whole at its end
        return self.effectiveDateTime or self.effectiveInstant or ends or self.issued

    @property
    def has_failed(self) -> bool:
        return any(issue.get("severity") in ("error", "fatal") for issue in self.issue)

    @property
    def is_paged(self) -> bool:
        more = any(link.relation == "next" for link in self.link)
        return more or (self.total or 0) > len(self.entry)

    def resources(self, kind: str, patient: str) -> Iterator["Resource"]:
        """Of a bundle."""
        for resource in (entry.resource for entry in self.entry if entry.resource):
            if resource.has_failed:
                raise IncompleteError(f"the record system reports an error among the {kind}s")
            if resource.resourceType == kind:
                yield resource.of(patient)

    def of(self, patient: str) -> "Resource":
        named = re.search(r"(?:^|/)Patient/([^/]+)", self.subject.reference)
        whose = self.id if self.resourceType == "Patient" else named and named[1]
        if whose not in (None, patient):
            raise InputError(f"the request has another patient's {self.resourceType}")
        return self


class Entry(Element):
    resource: Resource | None = None


def tokens(codes: Iterable[str]) -> set[str]:
    return {Coding.listed(code).token for code in codes}
