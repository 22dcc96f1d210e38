"""A user's fitted method as a selector and predictor. It gets copies, so it can bend no rule."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.errors import InputError
from afa.core.foreign import Foreign
from afa.core.parts import Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import State


@dataclass(frozen=True, eq=False)
class OwnMethod(Part, kind="own_method"):
    schema: Schema
    name: str
    fitted: Foreign

    def score(self, state: State) -> np.ndarray:
        scores = self._answer("score", state, "features", len(self.schema.features))
        if (np.isnan(scores) & state.active[:, None] & state.affordable).any():
            raise self._fault("score", "gave NaN; a feature that it does not want has -inf")
        return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)

    def predict(self, state: State) -> np.ndarray:
        found = self._answer("predict", state, "classes", len(self.schema.classes))
        if not ((found >= 0).all() and np.allclose(found.sum(axis=1), 1, atol=1e-3)):
            raise self._fault("predict", "must give probabilities that sum to 1 for each case")
        return found.astype(np.float32)

    def _answer(self, call: str, state: State, axis: str, size: int) -> np.ndarray:
        shown = state.of_rows(np.arange(len(state.ids)), state.memory.setdefault(id(self), {}))
        money = {n: getattr(shown, n) / UNITS_PER_MONEY for n in ("costs", "budget", "spent")}
        shown = replace(shown, ids=np.arange(len(state.ids)), **money)
        answer = np.asarray(getattr(self.fitted.held, call)(shown), dtype=np.float64)
        if answer.shape != (shape := (len(state.ids), size)):
            raise self._fault(call, f"gave the shape {answer.shape}, not [cases, {axis}] = {shape}")
        return answer

    def _fault(self, call: str, problem: str) -> InputError:
        return InputError(f"the method {self.name!r}: `{call}` {problem}")
