"""How a figure and its interval are written: on every page, in a terminal and in a notebook."""

import math
from dataclasses import dataclass, replace

from afa.core.tasks import METRIC_NAMES, Numbers, decimals_for
from afa.metrics.intervals import Interval

_NAMES = METRIC_NAMES | {"mean_spend": "spend", "mean_cost": "price plus penalty", "mae": "MAE"}
LESS_IS_BETTER = ("mean_spend", "mean_cost", "error", "mae")


def name_of(key: str) -> str:
    """A figure's, as in a sentence."""
    return _NAMES.get(key, key)


def title_of(key: str) -> str:
    return name_of(key)[0].upper() + name_of(key)[1:]


@dataclass(frozen=True)
class Format:
    digits: int
    scale: float = 1
    unit: str = ""
    signed: bool = False
    most: float = math.inf  # a resampled interval can reach past the best possible score

    def __call__(self, value: float) -> str:
        return self._number(value) + self.unit

    def span(self, found: Interval) -> str:
        """Empty where both ends read alike."""
        low, high = self._number(found.low), self._number(found.high)
        return "" if low == high else f"{low} to {high}"

    def full(self, found: Interval | None) -> str:
        """Such as 85.0% (80.1 to 89.2)."""
        if found is None:
            return "–"
        return self(found.value) + (f" ({span})" if (span := self.span(found)) else "")

    @property
    def difference(self) -> "Format":
        return replace(self, unit=self.unit.replace("%", " points"), signed=True, most=math.inf)

    def _number(self, value: float) -> str:
        shown = round(self.scale * min(value, self.most), self.digits)
        sign = "+" if self.signed and shown else ""
        return f"{shown:{sign}z,.{self.digits}f}".replace("-", "−")


PERCENT, SCORE = Format(1, scale=100, unit="%", most=1), Format(3, most=1)


def formats_for(budget: float, numbers: Numbers | None) -> dict[str, Format]:
    """For each figure of the measure, by its key."""
    shares = ("sensitivity", "specificity", "ppv", "npv", "prevalence", "accuracy", "coverage")
    amounts = ("mean_spend", "mean_cost", "mean_cost_untested", "mean_saving")
    error = Format(decimals_for(numbers.deviation)) if numbers else PERCENT
    return {
        **dict.fromkeys((*shares, "flagged", "alerts"), PERCENT),
        **dict.fromkeys(amounts, Format(4 if 0 < budget < 1 else 2)),
        **dict.fromkeys(("auroc", "r2"), SCORE),
        **dict.fromkeys(("error", "rmse", "mae", "bias", "mean_width", "mean_prediction"), error),
        **dict.fromkeys(("brier", "net_benefit", "net_benefit_everyone"), Format(3)),
        **dict.fromkeys(("observed_to_expected", "calibration_slope"), Format(2)),
    }


def duration_format(minutes: float) -> Format:
    """In the unit that suits this many minutes."""
    if minutes < 120:
        return Format(0, unit=" min")
    if minutes < 48 * 60:
        return Format(1, scale=1 / 60, unit=" h")
    return Format(1, scale=1 / (24 * 60), unit=" days")
