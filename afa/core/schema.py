"""The description of a problem: its columns or patches, classes, prices, budget and penalties."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import TypeAdapter

from afa.core.conditions import Condition
from afa.core.layouts import Column, ImageLayout, TableLayout
from afa.core.overlaps import Overlaps
from afa.core.prerequisites import Prerequisites, Requirement
from afa.core.prices import UNITS_PER_MONEY, Feature, PriceList, to_units
from afa.core.records import Records
from afa.core.tasks import Classes, Metric, Numbers

Label = bool | int | float | str

DEFAULT_BUDGET = 20
CURVE_POINTS = 20


@dataclass(frozen=True)
class Subgroups:
    """What a column of `--by` divides the training table into. It need not be an input."""

    column: Column
    names: tuple[str, ...]
    cuts: tuple[float, ...] = ()  # between the ranges of a number or a date


@dataclass(frozen=True)
class Schema:
    """A case is a flat vector of `width` values: a table's columns, or pixels patch by patch."""

    label: str
    classes: tuple[Label, ...]
    features: tuple[Feature, ...]
    budget: float
    priced: bool = False  # without a price list every feature costs 1
    penalties: tuple[tuple[float, ...], ...] | None = None  # [true class][decided class]
    columns: tuple[Column, ...] = ()
    image: ImageLayout | None = None
    positive: int | None = None  # of two classes, the one to catch
    sensitivity: float | None = None  # the share of `positive` cases that must be caught
    label_missing: tuple[str, ...] = ()  # codes that the user has declared to mean no label
    rounds: int | None = None  # the most that a case may have; None for one feature at a time
    requirements: tuple[Requirement, ...] = ()
    minutes: tuple[float, ...] = ()  # until each feature's result, if the price list says
    numbers: Numbers | None = None  # of a label that is a number; `classes` then counts its levels
    caveat: str | None = None  # a sentence that stands beside every score on this data
    group: str | None = None  # the training table's column that names a case's patient
    compared: tuple[Column, ...] = ()  # existing scores to set beside a policy; it never reads them
    # Features whose empty cells in records were not ordered. Any other's were unavailable.
    not_ordered: tuple[str, ...] = ()
    records: Records | None = None  # how a table with a row per result makes `columns`
    always: tuple[str, ...] = ()  # features that every case gets, if their conditions allow
    conditions: tuple[Condition, ...] = ()  # a feature may be ordered once all of its own hold
    mean_budget: float | None = None  # the most that cases may cost on average
    by: tuple[Subgroups, ...] = ()  # a sensitivity target holds in each of these

    @cached_property
    def price_list(self) -> PriceList:
        return PriceList(self.features)

    @cached_property
    def prerequisites(self) -> Prerequisites | None:
        return Prerequisites(self) if self.requirements or self.conditions else None

    @cached_property
    def overlaps(self) -> Overlaps | None:
        """None unless some column can be bought in several ways."""
        if self.image or self.real_slots.sum() == self.width:
            return None
        return Overlaps(self.slots, self.width, self.price_list)

    @cached_property
    def is_always(self) -> np.ndarray:  # [features]
        return np.isin([feature.name for feature in self.features], self.always)

    @cached_property
    def least_rounds(self) -> int:
        """That the mandatory features need."""
        return 1 + int(self._waits[self.is_always].max()) if self.always else 0

    @cached_property
    def least_budget(self) -> float:
        """That the mandatory features need. One that has to wait may pay its fee again."""
        prices, later = self.price_list, self.is_always & (self._waits > 0)
        units = prices.total(self.is_always & ~later) + (prices.prices + prices.fees)[later].sum()
        return int(units) / UNITS_PER_MONEY

    @property
    def _waits(self) -> np.ndarray:  # [features]
        return self.prerequisites.depths if self.prerequisites else np.zeros(len(self.features))

    @cached_property
    def layout(self) -> TableLayout | ImageLayout:
        """The one place that asks whether cases are rows or images."""
        return self.image or TableLayout(self.columns, self.features)

    @property
    def modality(self) -> str:
        """`tables` or `images`: the key of all that is written once for each."""
        return self.layout.modality

    @property
    def width(self) -> int:
        return self.layout.size

    @cached_property
    def slots(self) -> np.ndarray:
        """Where each feature's values lie in a case: [features, widest feature].

        A narrower feature repeats its first slot.
        """
        return self.layout.slots

    def slots_of(self, feature: int) -> np.ndarray:
        """The positions in `columns` of a table's feature, each once."""
        return self.slots[feature, : len(self.features[feature].columns)]

    @cached_property
    def real_slots(self) -> np.ndarray:
        """[features, widest feature]: False where `slots` repeats."""
        return np.asarray((self.slots != self.slots[:, :1]) | (np.arange(self.slots.shape[1]) == 0))

    @cached_property
    def owners(self) -> np.ndarray:
        """The feature that brings each value, or the cheapest of several: [width]."""
        owners, prices = np.empty(self.width, dtype=np.int64), self.price_list
        for feature in np.argsort(prices.prices + prices.fees, kind="stable")[::-1]:
            owners[self.slots[feature]] = feature
        return owners

    def shown(self, mask: np.ndarray, combine: np.ufunc = np.maximum) -> np.ndarray:
        """The values that a mask gives, however they are bought: [..., features] → [..., width]."""
        if self.overlaps is None:
            return mask[..., self.owners]
        columns, features = np.nonzero(self.overlaps.holds.T)
        return combine.reduceat(mask[..., features], columns.searchsorted(range(self.width)), -1)

    def settled(self, mask: np.ndarray) -> np.ndarray:
        """`mask` [..., features], and the features that would bring nothing beside it."""
        return mask if self.overlaps is None else self.overlaps.within(self.shown(mask))

    def by_feature(self, amounts: np.ndarray) -> np.ndarray:
        """The sums over each feature's values: [..., width] → [..., features]."""
        sizes = self.real_slots.sum(axis=1)
        return np.add.reduceat(
            amounts[..., self.slots[self.real_slots]], sizes.cumsum() - sizes, -1
        )

    def bill(self, values: np.ndarray) -> np.ndarray:
        """[cases, width] → [cases], in units: for ordering at once all that has a result."""
        mask = self.layout.available(values)
        if self.overlaps:
            mask = self.overlaps.cheapest(mask, ~np.isnan(values), mask)
        return self.price_list.totals(mask)

    @cached_property
    def is_not_ordered(self) -> np.ndarray:  # [features]
        return np.isin([feature.name for feature in self.features], self.not_ordered)

    @cached_property
    def critical_limits(self) -> np.ndarray:
        """[2, columns] float32, as values are: the low ones and the high ones; NaN for none."""
        limits = [(column.critical_low, column.critical_high) for column in self.columns]
        return np.array(limits, dtype=np.float32).reshape(-1, 2).T

    @property
    def has_critical_limits(self) -> bool:
        return not np.isnan(self.critical_limits).all()

    def critical(self, values: np.ndarray) -> np.ndarray:
        """Which of `values` [..., width] lie beyond a critical limit: [..., columns]."""
        (low, high), cells = self.critical_limits, values[..., : len(self.columns)]
        return np.asarray((cells < low) | (cells > high))

    @cached_property
    def task(self) -> Classes | Numbers:
        has_penalties = self.penalties is not None
        return self.numbers or Classes(self.classes, self.penalty_matrix, has_penalties)

    @property
    def metric(self) -> Metric:
        return self.task.metric

    @property
    def is_binary(self) -> bool:
        return self.metric == "auroc"

    @property
    def has_penalties(self) -> bool:
        """Whether errors have a price."""
        return self.task.has_penalties

    @cached_property
    def penalty_matrix(self) -> np.ndarray:
        """[true class, decided class]; without penalties every error counts 1."""
        if self.penalties is None:
            return 1 - np.eye(len(self.classes))
        return np.array(self.penalties, dtype=np.float64)

    @property
    def minimises_cost(self) -> bool:
        """Whether methods aim at price plus penalty. A sensitivity target overrules that aim."""
        return self.has_penalties and self.sensitivity is None

    @property
    def positive_class(self) -> int:
        """Of two. Where reading has set none: the one dearer to miss, else the second."""
        if self.positive is not None:
            return self.positive
        return int(self.penalty_matrix[1, 0] >= self.penalty_matrix[0, 1])

    @property
    def most_steps(self) -> int:
        return self.price_list.most_steps(to_units(self.budget))

    @property
    def curve_budgets(self) -> list[float]:
        """The budgets that `mean_score` averages over."""
        if self.priced:
            least, steps = self.least_budget, range(1, CURVE_POINTS + 1)
            return [least + (self.budget - least) * step / CURVE_POINTS for step in steps]
        return [float(step) for step in range(1, self.most_steps + 1)]

    def to_json(self) -> str:
        return TypeAdapter(Schema).dump_json(self, indent=1).decode()

    @staticmethod
    def from_json(text: str) -> "Schema":
        return TypeAdapter(Schema).validate_json(text)
