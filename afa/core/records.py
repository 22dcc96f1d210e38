"""How a table with a row per result becomes a policy's columns. A schema keeps it."""

from dataclasses import dataclass, field

from afa.core.layouts import Notation

LAST, AGE = " (last)", " (hours ago)"
DECISION_TIME = "hours since start"  # a column, where a case has several decision times


@dataclass(frozen=True)
class RecordedTest:
    name: str  # the price list's
    codes: tuple[str, ...] = ()  # what else the results call it
    unit: str | None = None
    equals: tuple[tuple[float, str], ...] = ()  # one `unit` is so many of another
    missing: tuple[str, ...] = ()  # codes that stand for no result
    free: bool = False  # it is never bought, so only its earlier results count
    words: bool = False  # its results are text, and not numbers

    @property
    def last(self) -> str:
        """The column of the last result before the decision."""
        return self.name if self.free else self.name + LAST

    @property
    def age(self) -> str:
        """The column of the hours since that was collected."""
        return self.name + AGE

    @property
    def columns(self) -> tuple[str, ...]:
        """`name` is the column of the result that can be bought."""
        return self.name, self.last, self.age


@dataclass(frozen=True)
class Records:
    at: tuple[float, ...]  # the decision times, in hours from a case's start
    window: float  # hours
    tests: tuple[RecordedTest, ...] = ()
    headings: tuple[tuple[str, str], ...] = ()  # a role, and the columns that the user gave it
    timed_reports: bool = False  # whether training knew when each result was reported
    missing: tuple[str, ...] = ()  # codes for an unknown end
    notation: Notation = field(default_factory=Notation)  # of the dates

    @property
    def clocks(self) -> list[str]:
        """The columns that hold times, and no results."""
        return [DECISION_TIME, *(test.age for test in self.tests)]
