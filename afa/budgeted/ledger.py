"""A study's record of what was free, asked for, paid for and not to be had. It holds no results."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from afa.budgeted.settings import DEPTH, STRATEGY
from afa.core.errors import InputError
from afa.core.formats import refuse_newer
from afa.core.prices import MAX_MONEY, to_units

FORMAT = 1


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
    strategy: str = STRATEGY
    bins: int = Field(default=3, ge=2, le=32)
    depth: int = Field(default=DEPTH, ge=1, le=100)
    seed: int = Field(default=0, ge=0)


class Entry(_Record):
    case: str
    feature: str
    price: float = Field(ge=0, le=MAX_MONEY)


class Ledger(_Record):
    format: int = FORMAT
    options: StudyOptions
    asked: Entry | None = None
    paid: list[Entry] = []
    unavailable: list[Entry] = []
    free: dict[str, list[str]] = {}  # feature: the cases that came with it
    labels: dict[str, str] = {}  # case: label, to notice rows that have moved

    @property
    def spent(self) -> int:  # in units
        return sum(to_units(entry.price) for entry in self.paid)

    @property
    def left(self) -> int:  # in units
        return to_units(self.options.learning_budget) - self.spent


def read_ledger(path: Path) -> Ledger:
    text = path.read_bytes()
    try:
        refuse_newer(text, FORMAT, f"the ledger {path}")
        return Ledger.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{path} is damaged, or is not a ledger ({where}: {first['msg']}). "
            "Restore it from a copy; a new ledger would count every filled cell as free."
        ) from error
