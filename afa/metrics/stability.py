"""How firmly the training rows point to the policy's features: see `afa.choosing.stability`."""

from dataclasses import dataclass
from typing import Literal

from afa.core.parts import Part

# Whether more rows would change the answer.
MoreRows = Literal["same_tests", "equal_tests", "better_tests", "unknown"]


@dataclass(frozen=True)
class Stability(Part, kind="stability"):
    resamples: int
    cases: int
    budget: float  # of each resample's list: what the usual features cost together
    usual: list[str]  # the features that the policy orders for a tenth of the cases, or more
    chosen: dict[str, float]  # the share of resamples whose list has each; the commonest first
    interchangeable: list[list[str]]  # pairs
    same_list: float  # the share of resamples that find the commonest list
    shortfall: float  # of what the best list explains on all rows, the mean share that theirs miss
    more_rows: MoreRows
