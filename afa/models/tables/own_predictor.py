"""A user's scikit-learn model as the predictor: copies of it are fitted to masked cases."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.parts import Foreign, Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.core.tasks import softmax
from afa.models.tables.objectives import Spread, objective_of

if TYPE_CHECKING:
    import pandas as pd

# A forest may say 0, which no temperature could mend.
FLOOR = 1e-3

ROWS, MOST_MASKS = 12_000, 6  # masked rows in a fit, and for each case
TRIAL_CASES = 200
ON_THE_LIST = 0.6  # the share of masks that begin the list, once there is one


@dataclass(frozen=True, eq=False)
class Presentation(Part, kind="presentation"):
    schema: Schema
    as_text: bool  # categories; else each is a column of zeros and ones
    fill: np.ndarray | None  # [columns]: for what is unknown, if the model cannot take gaps

    def frame(self, values: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        columns: dict[str, Any] = {}
        for index, column in enumerate(self.schema.columns):
            cells, unknown = values[:, index].astype(np.float64), np.isnan(values[:, index])
            filled = cells if self.fill is None else np.where(unknown, self.fill[index], cells)
            if not column.categories:
                columns[column.name] = filled
            elif self.as_text:
                names = np.array([*column.categories, np.nan], dtype=object)
                columns[column.name] = names[np.nan_to_num(filled, nan=-1).astype(np.int64)]
            else:  # an unknown category is none of them; names such as "<5" would upset some models
                codes = range(len(column.categories))
                columns |= {f"{column.name}__{code}": 1.0 * (cells == code) for code in codes}
        return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class OwnPredictor(Part, kind="own_predictor"):
    schema: Schema
    model: Foreign
    presentation: Presentation
    spread: Spread | None = None  # of a regressor

    def predict(self, state: State) -> np.ndarray:
        return self.probabilities(state.known)

    def probabilities(self, known: np.ndarray) -> np.ndarray:
        """[cases, columns] with NaN for unknown → [cases, classes]."""
        model, frame = self.model.held, self.presentation.frame(known)
        if self.spread:
            return self.spread.around(self.spread.numbers.standardised(model.predict(frame)))
        classes = np.array(self.schema.classes)
        found = np.full((len(known), len(classes)), FLOOR / len(classes), dtype=np.float32)
        seen = model.classes_[:, None] == classes  # [its classes, all classes]
        found += (1 - FLOOR) * _own_probabilities(model, frame) @ seen
        return found

    def given(self, cases: Cases, mask: np.ndarray) -> np.ndarray:
        """`mask` is [features] or [cases, features] → probabilities [cases, classes]."""
        return self.probabilities(np.where(self.schema.shown(mask), cases.values, np.nan))

    def refitted(
        self, cases: Cases, *, held_out: Cases, seed: int, order: Sequence[int] = ()
    ) -> "OwnPredictor":
        """On random masks, and on beginnings of `order`. `held_out` shows a regressor's error."""
        fitted = self.copy_fitted_to(_masked(self.schema, cases.sample(ROWS, seed), order, seed))
        if (spread := objective_of(self.schema).spread(1)) is None:
            return fitted
        masked = _masked(self.schema, held_out.sample(ROWS // MOST_MASKS, seed), order, seed)
        predicted = fitted.model.held.predict(self.presentation.frame(masked.values))
        error = float(np.square(predicted - spread.numbers.truth(masked)).mean())
        return replace(fitted, spread=replace(spread, error=error / spread.numbers.deviation**2))

    def copy_fitted_to(self, masked: Cases) -> "OwnPredictor":
        from sklearn.base import clone

        labels = np.array(self.schema.classes)[masked.labels]
        targets = labels if masked.numbers is None else masked.numbers
        model = clone(self.model.held).fit(self.presentation.frame(masked.values), targets)
        return replace(self, model=Foreign(model))


def _own_probabilities(model: Any, frame: "pd.DataFrame") -> np.ndarray:
    """[cases, the classes that it has seen]. Calibration gives mere scores their temperature."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(frame))
    if not hasattr(model, "decision_function"):
        return model.predict(frame)[:, None] == model.classes_
    scores = model.decision_function(frame)
    return softmax(np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores)


def fit_estimator(estimator: Any, dataset: Dataset, seed: int) -> OwnPredictor:
    """A copy, fitted to random masks of the training cases."""
    from sklearn.base import clone, is_classifier, is_regressor

    schema = dataset.schema
    kind, fits = {
        "classification": ("classifier", is_classifier),
        "regression": ("regressor", is_regressor),
    }[schema.task.name]
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "__sklearn_tags__")
    if not is_estimator or not fits(estimator):
        raise InputError(f"`estimator` must be a scikit-learn {kind} here, not {estimator!r}")
    settings = estimator.get_params().items()
    seeds = {key: seed for key, value in settings if key.endswith("random_state") and value is None}
    model = Foreign(clone(estimator).set_params(**seeds))
    plainest = _with_plainest_presentation(model, schema, dataset.train, seed)
    return plainest.refitted(dataset.train, held_out=dataset.validation, seed=seed)


def _with_plainest_presentation(
    model: Foreign, schema: Schema, cases: Cases, seed: int
) -> OwnPredictor:
    """By trying, as a pipeline's tags do not say whether it takes text or gaps."""
    trial = _masked(schema, cases.sample(TRIAL_CASES, seed), (), seed)
    has_text = any(column.categories for column in schema.columns)
    fills = None, _typical_values(schema, cases)
    for as_text, fill in product([True, False] if has_text else [True], fills):
        predictor = OwnPredictor(schema, model, Presentation(schema, as_text, fill))
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted = predictor.copy_fitted_to(trial).model.held
                fitted.predict(predictor.presentation.frame(trial.values))
        except (ValueError, TypeError) as error:
            last = error
        else:
            return predictor
    raise InputError(f"`estimator` cannot be fitted to this table: {last}") from last


def _masked(schema: Schema, cases: Cases, order: Sequence[int], seed: int) -> Cases:
    """Each case under several masks, with NaN for what is hidden."""
    random = np.random.default_rng(seed)
    cases = cases[np.tile(np.arange(len(cases)), np.clip(ROWS // len(cases), 1, MOST_MASKS))]
    free = schema.price_list.free
    keys = random.random((len(cases), len(free))) + free
    # Some rows follow the list exactly, and others let a few features in ahead of it.
    listed = np.flatnonzero(random.random(len(cases)) < ON_THE_LIST)[:, None]
    lead = random.choice([0, 2 / len(free)], listed.shape)
    places = lead * np.arange(len(order)) / max(len(order), 1)
    keys[listed, list(order)] = places + np.linspace(-1e-6, 0, len(order))
    sizes = random.integers(schema.most_steps + 1, size=(len(cases), 1))
    known = (keys.argsort(axis=1).argsort(axis=1) < sizes) | free
    return replace(cases, values=np.where(schema.shown(known), cases.values, np.nan))


def _typical_values(schema: Schema, cases: Cases) -> np.ndarray:
    """[columns]: the mean, or the commonest category."""
    typical = np.zeros(schema.width)
    for index, (column, cells) in enumerate(zip(schema.columns, cases.values.T, strict=True)):
        if len(filled := cells[~np.isnan(cells)]):
            is_text = bool(column.categories)
            typical[index] = np.bincount(filled.astype(int)).argmax() if is_text else filled.mean()
    return typical
