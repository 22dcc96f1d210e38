"""Learning from every row, and still being judged on rows that were not learned from.

A method is fitted without each held-out fold, and then on all rows. The fits without a fold stand
in for the last one in calibration, stopping and every choice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import CrossFitted, Method
from afa.core.parts import Part
from afa.core.state import State, reads_absence


@dataclass(frozen=True)
class ByFold(Part, kind="by_fold"):
    """A selector or predictor that hands each case to the member that has not learned from it."""

    members: list[Any]
    ids: list[np.ndarray]  # of the cases of each member but the first, which takes the rest

    @staticmethod
    def of(members: Sequence[Any], held: Sequence[Dataset]) -> Any:
        ids = [rotation.validation.ids for rotation in held[1:]]
        return ByFold(list(members), ids) if ids else members[0]

    @property
    def reads_absence(self) -> bool:
        return reads_absence(*self.members)

    def predict(self, state: State) -> np.ndarray:
        return self._gather(state, lambda member, part: member.predict(part))

    def score(self, state: State) -> np.ndarray:
        return self._gather(state, lambda member, part: member.score(part))

    def __getattr__(self, name: str) -> Any:
        """`information` and `reads_probabilities`, where the members have them."""
        if name == "information" and hasattr(self.members[0], name):
            return partial(self._gather, ask=lambda member, part: member.information(part))
        if name == "reads_probabilities":
            return getattr(self.members[0], name)
        raise AttributeError(name)

    def _gather(self, state: State, ask: Callable[[Any, State], np.ndarray]) -> np.ndarray:
        rows, answers = zip(*((r, ask(m, part)) for m, r, part in self._parts(state)), strict=True)
        return np.concatenate(answers)[np.concatenate(rows).argsort()]

    def _parts(self, state: State) -> Iterator[tuple[Any, np.ndarray, State]]:
        if id(self) not in state.memory:
            members = np.zeros(len(state.ids), dtype=np.int64)
            for index, ids in enumerate(self.ids, start=1):
                members[np.isin(state.ids, ids)] = index
            state.memory[id(self)] = {m: np.flatnonzero(members == m) for m in np.unique(members)}
        for member, rows in state.memory[id(self)].items():
            # Keyed by the rows, so that a fold's selector and predictor share their caches.
            memory = state.memory.setdefault(rows.tobytes(), {})
            yield self.members[member], rows, state.of_rows(rows, memory)


def stand_in(selectors: Sequence[Any], predictor: Any, held: Sequence[Dataset]) -> CrossFitted:
    """From a selector for each of `held`, and a predictor that is out of fold on them all."""
    ids = [np.empty(0, dtype=np.int64), *(rotation.validation.ids for rotation in held[1:])]
    return CrossFitted(ByFold.of(selectors, held), predictor, np.concatenate(ids))


def fold_of(part: Any, case: int) -> Any:
    """The member of `part` that serves the case with this id."""
    if not isinstance(part, ByFold):
        return part
    return next(
        (m for m, ids in zip(part.members[1:], part.ids, strict=True) if case in ids),
        part.members[0],
    )


def common_held_out(methods: Sequence[Method], dataset: Dataset) -> Cases:
    """The cases on which all of `methods` are out of fold."""
    cases = [method.held_out(dataset) for method in methods]
    return cases[0][np.isin(cases[0].ids, reduce(np.intersect1d, (c.ids for c in cases)))]
