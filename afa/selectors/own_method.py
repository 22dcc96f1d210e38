"""A user's own method, fitted to the training cases to be judged, and then to every case.

It gets copies of all that it sees, so it can bend no rule.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.parts import Foreign, Part
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import Predictor, State
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.scaling import category_counts
from afa.storage.parts import KeptNetwork

if TYPE_CHECKING:
    from afa.models.training import Run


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


@dataclass(frozen=True)
class Training:
    """What a user's `fit` gets. Its fields are public, and stored policies name this class."""

    values: np.ndarray  # [cases, columns] float32: NaN for missing; a category is its index
    labels: np.ndarray  # [cases]: a class, or a number's level, from 0
    numbers: np.ndarray | None  # [cases], in regression
    groups: np.ndarray | None  # [cases]: those that agree belong in one fold
    classes: int
    categories: np.ndarray  # [columns]: how many each has; 0 for an ordered column
    owners: np.ndarray  # [columns]: the feature that brings each
    prices: np.ndarray  # [features], without shared fees
    budget: float
    seed: int
    # afa's masked network: [cases, columns] with NaN for unknown → [cases, classes]
    predict: Callable[[np.ndarray], np.ndarray]


def train_own(
    dataset: Dataset, classifier: Classifier, _: object, run: "Run", *, name: str, method: Any
) -> Candidate:
    unfitted = checked(name, _instance(method) if isinstance(method, EntryPoint) else method)
    first, final = (
        fit_own(name, unfitted, dataset.schema, cases, classifier.backbone, run.seed)
        for cases in (dataset.train, dataset.development)
    )
    return first.refitted(final)


def fit_own(
    name: str, unfitted: Any, schema: Schema, cases: Cases, network: Predictor, seed: int
) -> Candidate:
    """A copy is fitted. `network` decides, unless the method has a `predict`."""
    fitted, cases = deepcopy(unfitted), deepcopy(cases)
    training = Training(
        values=cases.values,
        labels=cases.labels,
        numbers=cases.numbers,
        groups=cases.groups,
        classes=len(schema.classes),
        categories=category_counts(schema),
        owners=schema.owners.copy(),
        prices=schema.price_list.prices / UNITS_PER_MONEY,
        budget=schema.budget,
        seed=seed,
        predict=KeptNetwork(schema, network),
    )
    fitted.fit(training)
    own = OwnMethod(schema, name, Foreign(fitted))
    return Candidate(schema, own, own if hasattr(fitted, "predict") else network)


def checked(name: str, method: Any) -> Any:
    if isinstance(method, type):
        raise InputError(f"the method {name!r} is a class; give an object of it")
    if lacking := [call for call in ("fit", "score") if not callable(getattr(method, call, None))]:
        raise InputError(f"the method {name!r} needs `fit` and `score`, and lacks `{lacking[0]}`")
    return method


def _instance(entry: EntryPoint) -> Any:
    try:
        return entry.load()()
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(
            f"the method {entry.name!r} cannot be made from {entry.value}: {error}"
        ) from error
