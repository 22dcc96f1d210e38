"""Learning from every row, and still being judged on rows that were not learned from.

A method is fitted without each held-out fold, and then on all rows. Calibration, stopping and
every choice go by the out-of-fold fits, which no saved policy holds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import rotations
from afa.core.method import Method
from afa.core.parts import Part
from afa.core.state import Predictor, Selector, State, reads_absence


@dataclass(frozen=True)
class CrossFitted(Part, kind="cross_fitted"):
    """Out-of-fold parts for every validation case, and for the training cases in `ids`."""

    selector: Selector
    predictor: Predictor
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    @staticmethod
    def of(selectors: Sequence[Any], predictor: Any, folds: Sequence[Dataset]) -> "CrossFitted":
        """From a selector for each of `folds`, and a predictor that is out of fold on them all."""
        ids = [np.empty(0, dtype=np.int64), *(fold.validation.ids for fold in folds[1:])]
        return CrossFitted(ByFold.of(selectors, folds), predictor, np.concatenate(ids))


@dataclass(frozen=True)
class Candidate(Method, kind="candidate"):
    """A method as training hands it on, with what it takes to judge it."""

    cross_fitted: CrossFitted | None = None  # if it has learned from validation cases

    def final(self) -> Method:
        """What runs, and nothing else."""
        return Method(self.schema, self.selector, self.predictor, self.stop, self.intervals)

    def out_of_fold(self) -> Method:
        """To be judged on `held_out` cases, none of which has fitted the weights that it meets."""
        parts = self.cross_fitted or self
        return replace(self.final(), selector=parts.selector, predictor=parts.predictor)

    def without(self, fold: Dataset) -> Method:
        """`out_of_fold`, with the selector that has not seen the fold's validation cases."""
        method = self.out_of_fold()
        if isinstance(by_fold := method.selector, ByFold):
            position = by_fold.members_of(fold.validation.ids)[0]
            return replace(method, selector=by_fold.members[position])
        return method

    def held_out(self, dataset: Dataset) -> Cases:
        if self.cross_fitted is None or not len(self.cross_fitted.ids):
            return dataset.validation
        others = dataset.train[np.isin(dataset.train.ids, self.cross_fitted.ids)]
        return Cases.join([dataset.validation, others])

    def refitted(self, final: "Candidate") -> "Candidate":
        """`final`, which has also learned from validation cases, to be judged by this one."""
        return replace(final, cross_fitted=CrossFitted(self.selector, self.predictor))


def common_held_out(candidates: Sequence[Candidate], dataset: Dataset) -> Cases:
    """The cases on which all of them are out of fold."""
    cases = [candidate.held_out(dataset) for candidate in candidates]
    return cases[0][np.isin(cases[0].ids, reduce(np.intersect1d, (c.ids for c in cases)))]


def shared_folds(candidates: Sequence[Candidate], dataset: Dataset) -> list[Dataset]:
    """The splits whose validation cases make up `common_held_out`."""
    covered = common_held_out(candidates, dataset).ids
    if len(covered) == len(dataset.validation):
        return [dataset]
    return [fold for fold in rotations(dataset) if fold.validation.ids[0] in covered]


@dataclass(frozen=True)
class ByFold(Part, kind="by_fold"):
    """A selector or predictor that hands each case to the member that has not learned from it."""

    members: list[Any]
    ids: list[np.ndarray]  # of the cases of each member but the first, which takes the rest

    @staticmethod
    def of(members: Sequence[Any], folds: Sequence[Dataset]) -> Any:
        ids = [fold.validation.ids for fold in folds[1:]]
        return ByFold(list(members), ids) if ids else members[0]

    def members_of(self, cases: np.ndarray) -> np.ndarray:
        """For the ids of some `cases`, positions in `members`: [cases]."""
        positions = np.zeros(len(cases), dtype=np.int64)
        for position, ids in enumerate(self.ids, start=1):
            positions[np.isin(cases, ids)] = position
        return positions

    @property
    def reads_absence(self) -> bool:
        return reads_absence(*self.members)

    @property
    def reads_probabilities(self) -> bool:
        return getattr(self.members[0], "reads_probabilities", True)

    def predict(self, state: State) -> np.ndarray:
        return self._gather(state, lambda member, part: member.predict(part))

    def score(self, state: State) -> np.ndarray:
        return self._gather(state, lambda member, part: member.score(part))

    def _gather(self, state: State, ask: Callable[[Any, State], np.ndarray]) -> np.ndarray:
        if id(self) not in state.memory:
            members = self.members_of(state.ids)
            state.memory[id(self)] = {m: np.flatnonzero(members == m) for m in np.unique(members)}
        rows_of, answers = state.memory[id(self)], []
        for member, rows in rows_of.items():
            # Keyed by the rows, so that a fold's selector and predictor share their caches.
            memory = state.memory.setdefault(rows.tobytes(), {})
            answers.append(ask(self.members[member], state.of_rows(rows, memory)))
        return np.concatenate(answers)[np.concatenate([*rows_of.values()]).argsort()]
