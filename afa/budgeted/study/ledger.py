"""A study's record of what was free, ordered, paid for and not to be had.

Format 2 adds worklists, the results that came back on their sheets, and the learning curve.
"""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError

from afa.budgeted.settings import DEPTH, STRATEGY
from afa.core.errors import InputError, refuse_newer
from afa.core.prices import MAX_MONEY, UNITS_PER_MONEY, to_units
from afa.metrics.intervals import Interval

FORMAT = 2


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class StudyOptions(_Record):
    """Remembered, so that later calls need only the table. Paths start at the ledger's folder."""

    label: str
    prices: str
    learning_budget: float = Field(ge=0, le=MAX_MONEY)
    case_budget: float = Field(gt=0, le=MAX_MONEY)
    id: str | None = None
    ignore: list[str] = []
    penalties: str | None = None
    cell_prices: str | None = None
    encoding: str | None = None
    strategy: str = STRATEGY
    bins: int = Field(default=3, ge=2, le=32)
    depth: int = Field(default=DEPTH, ge=1, le=100)
    seed: int = Field(default=0, ge=0)


class Entry(_Record):
    case: str
    feature: str
    price: float = Field(ge=0, le=MAX_MONEY)


class Order(Entry):
    """Its price is what was quoted. A single request has no number and is on no worklist."""

    number: int = 0
    worklist: int = 0
    group: str | None = None  # of the features that share a fee
    fee: float = Field(default=0.0, ge=0, le=MAX_MONEY)  # the part of the price that is that fee
    state: Literal["open", "paid", "unavailable", "cancelled"] = "open"


def _named(stored: object) -> object:
    names = "value", "low", "high"
    return dict(zip(names, stored, strict=True)) if isinstance(stored, list) else stored


StoredInterval = Annotated[Interval, BeforeValidator(_named), PlainSerializer(lambda i: astuple(i))]


class CurvePoint(_Record):
    """What was expected of the classifier at the time."""

    spent: float
    purchases: int
    case_budget: float
    error: StoredInterval
    cost: StoredInterval | None = None  # price plus penalty, where there are penalties

    @property
    def measure(self) -> Interval:
        return self.cost or self.error


class Ledger(_Record):
    format: int = FORMAT
    begun_in_format: int = FORMAT  # whose rules go on reading the table
    options: StudyOptions
    asked: Order | None = None
    orders: list[Order] = []  # of all worklists, by number
    unwritten_sheet: str | None = None  # the last worklist's, until it is surely on disk
    paid: list[Entry] = []
    unavailable: list[Entry] = []
    results: dict[str, dict[str, str]] = {}  # column: case: what came back on a sheet
    free: dict[str, list[str]] = {}  # feature: the cases that came with it
    labels: dict[str, str] = {}  # case: label, to notice rows that have moved
    curve: list[CurvePoint] = []

    @property
    def pending(self) -> list[Order]:
        return [order for order in (self.asked, *self.orders) if order and order.state == "open"]

    @property
    def worklists(self) -> int:
        return self.orders[-1].worklist if self.orders else 0

    @property
    def spent(self) -> int:  # in units
        return sum(to_units(entry.price) for entry in self.paid)

    @property
    def committed(self) -> int:  # in units
        return sum(to_units(order.price) for order in self.pending)

    @property
    def left(self) -> int:  # in units
        return to_units(self.options.learning_budget) - self.spent - self.committed

    def pay(self, order: Order) -> Entry:
        """A shared fee is paid with the first result that comes, whichever order quoted it."""
        for other in self._sharing(order):
            _move_fee(other, order)
        self._close(order, "paid")
        self.paid.append(Entry(case=order.case, feature=order.feature, price=order.price))
        return self.paid[-1]

    def refuse(self, order: Order) -> None:
        """It cannot be had, which costs nothing, and is not asked for again."""
        self.cancel(order)
        order.state = "unavailable"
        self.unavailable.append(Entry(case=order.case, feature=order.feature, price=0.0))

    def cancel(self, order: Order) -> None:
        for other in self._sharing(order)[:1]:
            _move_fee(order, other)
        self._close(order, "cancelled")

    def record(self, point: CurvePoint) -> list[CurvePoint]:
        """Add to the curve. Returns the points that can be compared with this one."""
        self.curve = [*(old for old in self.curve if old.purchases != point.purchases), point]
        return [
            old
            for old in self.curve
            if old.case_budget == point.case_budget and (old.cost is None) == (point.cost is None)
        ]

    def _close(self, order: Order, state: Literal["paid", "cancelled"]) -> None:
        order.state = state
        if order is self.asked:
            self.asked = None

    def _sharing(self, order: Order) -> list[Order]:
        if order.group is None:
            return []
        others = (other for other in self.pending if other is not order)
        return [other for other in others if (other.case, other.group) == (order.case, order.group)]


def _move_fee(source: Order, target: Order) -> None:
    fee = to_units(source.fee)
    for order, change in ((source, -fee), (target, fee)):
        order.price = (to_units(order.price) + change) / UNITS_PER_MONEY
        order.fee = (to_units(order.fee) + change) / UNITS_PER_MONEY


def read_ledger(path: Path) -> Ledger:
    text = path.read_bytes()
    try:
        refuse_newer(text, FORMAT, f"the ledger {path}")
        ledger = Ledger.model_validate_json(text)
        begun = min(ledger.format, ledger.begun_in_format)
        return ledger.model_copy(update={"format": FORMAT, "begun_in_format": begun})
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{path} is damaged, or is not a ledger ({where}: {first['msg']}). "
            "Restore it from a copy; a new ledger would count every filled cell as free."
        ) from error
