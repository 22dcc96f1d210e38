"""How a finished method does on a cell's test cases. It is kept in the cell's folder."""

from dataclasses import asdict, dataclass

import numpy as np

from afa import graph
from afa.choosing.aims import at_operating_point
from afa.core.folds import training_view
from afa.core.step import LAST_STAGE, RIVALS_STAGE
from afa.graph import METHODS
from afa.metrics.intervals import Interval, bootstrap
from afa.metrics.sweeps import case_objectives
from afa.models.cross_fitting import Candidate
from afa.stopping.fitting import with_stop_rule
from benchmarks.cells import DEFAULTS, Cell

SAVED = "saved"  # whichever method the default settings choose
RIVALS = [
    name
    for name, spec in METHODS.items()
    if spec.stage == RIVALS_STAGE and name not in DEFAULTS.rivals.methods
]
DEFAULT_METHODS = ["stage1", "stage2", "fixed_list", "stopped_list", "refined", "student"]


@dataclass(frozen=True)
class Standing:
    method: str
    shares: np.ndarray  # [cases]: in `mean_score`; with penalties, minus price plus penalty
    operating: np.ndarray  # [cases]: the same, at the mean spend of the saved policy as it runs
    cpu_seconds: float  # of training, with the steps that it needs


def standing(cell: Cell, name: str) -> Standing:
    path = cell.folder / f"standing-{name}.npz"
    if not path.exists():
        partial = path.with_suffix(".new.npz")
        np.savez(partial, **asdict(_measured(cell, name)))
        partial.rename(path)
    with np.load(path) as stored:
        method, seconds = str(stored["method"]), float(stored["cpu_seconds"])
        return Standing(method, stored["shares"], stored["operating"], seconds)


def _measured(cell: Cell, name: str) -> Standing:
    if name in RIVALS:
        method = with_stop_rule(cell.result(name), training_view(cell.dataset), cell.seed)
        seconds = _training_seconds(cell, {name})
    elif name == SAVED or METHODS[name].stage == LAST_STAGE:
        name = cell.choice.chosen if name == SAVED else name
        method = cell.choice.candidate(name)
        seconds = _training_seconds(cell, set(cell.results())) + cell.choice_seconds
    else:
        method, seconds = cell.choice.candidate(name), _training_seconds(cell, {name})
    shares = -case_objectives(method, cell.dataset.test)
    is_cost = cell.choice.aim.name == "cost"
    return Standing(name, shares, shares if is_cost else _operating(cell, name, method), seconds)


def _operating(cell: Cell, name: str, method: Candidate) -> np.ndarray:
    """Under the limits that held-out cases find best for the saved policy's mean spend."""
    choice, aim = cell.choice, cell.choice.aim
    limits = choice.limits(choice.chosen)
    mix = {limits: 1.0}
    if name != choice.chosen:
        known = name in choice.candidates
        frontier = choice.frontier(name) if known else aim.frontier(method.out_of_fold(), True)
        mix = frontier.best_for(choice.frontier(choice.chosen).spend_at(limits))
    total = np.zeros(len(cell.dataset.test))
    for at, share in mix.items():
        limited = aim.limited(
            method, choice.for_refit(name, at) if name in choice.candidates else at
        )
        total += share * at_operating_point(limited, cell.dataset.test, aim.name).quality
    return total


def _training_seconds(cell: Cell, names: set[str]) -> float:
    return sum(cell.usage(step.name)["cpu_seconds"] for step in graph.needed_for(names))


def paired(cells: list[Cell], gaps: np.ndarray) -> Interval:
    """Of `gaps` [test cases of each cell]. Seeds share cases, whose gaps are summed first."""
    ids = np.concatenate([cell.dataset.test.ids for cell in cells])
    _, which, counts = np.unique(ids, return_inverse=True, return_counts=True)
    return bootstrap(gaps.mean() + np.bincount(which, gaps - gaps.mean()) / counts.mean())


def gap(
    cells: list[Cell], own: list[Standing], other: list[Standing], at: str = "shares"
) -> Interval:
    pairs = zip(own, other, strict=True)
    return paired(
        cells, np.concatenate([getattr(one, at) - getattr(two, at) for one, two in pairs])
    )
