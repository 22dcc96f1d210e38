"""The names of the baselines, and what the choice of a policy hands on to be tested."""

from dataclasses import dataclass
from typing import Literal

from afa.core.method import Method
from afa.core.parts import Part
from afa.metrics.stability import Stability

AimName = Literal["score", "cost", "sensitivity"]

# The baselines that the verdict is defined by.
FIXED_LIST, STOPPED_LIST, EVERYTHING = "fixed_list", "stopped_list", "all_features"
# The candidates that a ward can follow on paper.
FIXED_PANEL, TWO_STEP_LIST, FLOWCHART = BY_HAND = "fixed_panel", "two_step_list", "flowchart"


@dataclass(frozen=True)
class Contrast(Part, kind="contrast"):
    """A method at one operating point, and its baseline at those that held-out cases matched."""

    method: Method
    equal_spend: list[Method]  # one or two, to be mixed
    shares: list[float]
    equal_quality: Method


@dataclass(frozen=True)
class Selection(Part, kind="selection"):
    """Every method in it carries its own limits."""

    aim: AimName
    chosen: str
    adaptive: str  # the best one, also where a list was chosen
    wanted: float  # the held-out quality that was asked for
    target: float  # lower than `wanted` if the policy cannot reach that
    tolerance: float
    cases: int  # that the choices were made on
    methods: dict[str, Method]  # every candidate and control, at the full budget
    objectives: dict[str, float]  # on the validation cases; lower is better
    limited: dict[str, Method]  # the chosen one, the adaptive one and both lists, at `target`
    short_of_target: list[str]  # those of them that never reach it, and are at their best
    lists: dict[str, list[str]]  # what each list orders under its limits
    no_purchase: Method
    complete_threshold: float | None  # in log-odds, of ordering everything for a sensitivity
    stopping: list[Contrast]
    adapting: list[Contrast]
    by_rounds: list[tuple[str, Method]]
    saved: Method  # the chosen one, as the policy's folder holds it
    stability: Stability | None
