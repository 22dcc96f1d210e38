"""Fitting copies of a user's model to masked cases."""

import warnings
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.foreign import Foreign
from afa.core.schema import Schema
from afa.methods.own_predictor.predictor import OwnPredictor, Presentation
from afa.models.tables.numbers import Spread

ROWS, MOST_MASKS = 12_000, 6  # masked rows in a fit, and for each case
TRIAL_CASES = 200
ON_THE_LIST = 0.6  # the share of masks that begin the list, once there is one


class OwnFitter:
    def __init__(self, estimator: Any, schema: Schema, cases: Cases, seed: int) -> None:
        kind, fits = (
            ("regressor", is_regressor) if schema.numbers else ("classifier", is_classifier)
        )
        if (
            isinstance(estimator, type)
            or not hasattr(estimator, "__sklearn_tags__")
            or not fits(estimator)
        ):
            raise InputError(f"`estimator` must be a scikit-learn {kind} here, not {estimator!r}")
        unset = [
            k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
        ]
        self.estimator = clone(estimator).set_params(**dict.fromkeys(unset, seed))
        self.schema, self.seed = schema, seed
        self.presentation = self._plainest_presentation(cases)

    def fit(self, cases: Cases, order: list[int], held_out: Cases) -> OwnPredictor:
        """On random masks, and on beginnings of `order`. `held_out` shows a regressor's error."""
        fitted = self._fit(self._masked(cases.sample(ROWS, self.seed), order), self.presentation)
        if (numbers := self.schema.numbers) is None:
            return fitted
        masked = self._masked(held_out.sample(ROWS // MOST_MASKS, self.seed), order)
        predicted = fitted.model.held.predict(self.presentation.frame(masked.values))
        error = np.square(predicted - numbers.truth(masked)).mean() / numbers.deviation**2
        return replace(fitted, spread=Spread(self.schema, float(error)))

    def _fit(self, cases: Cases, presentation: Presentation) -> OwnPredictor:
        schema = self.schema
        targets = cases.numbers if schema.numbers else np.array(schema.classes)[cases.labels]
        model = clone(self.estimator).fit(presentation.frame(cases.values), targets)
        return OwnPredictor(schema, Foreign(model), presentation)

    def _plainest_presentation(self, cases: Cases) -> Presentation:
        """By trying, as a pipeline's tags do not say whether it takes text or gaps."""
        fill, errors = _typical_values(self.schema, cases), []
        trial = self._masked(cases.sample(TRIAL_CASES, self.seed), [])
        has_text = any(column.categories for column in self.schema.columns)
        for as_text, own_fill in product((True, False)[: 1 + has_text], (None, fill)):
            presentation = Presentation(self.schema, as_text, own_fill)
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._fit(trial, presentation).model.held.predict(
                        presentation.frame(trial.values)
                    )
            except (ValueError, TypeError) as error:
                errors.append(error)
            else:
                return presentation
        raise InputError(f"`estimator` cannot be fitted to this table: {errors[-1]}") from errors[
            -1
        ]

    def _masked(self, cases: Cases, order: list[int]) -> Cases:
        schema, random = self.schema, np.random.default_rng(self.seed)
        cases = cases[np.tile(np.arange(len(cases)), np.clip(ROWS // len(cases), 1, MOST_MASKS))]
        free = schema.price_list.free
        keys = random.random((len(cases), len(free))) + free
        # Some rows follow the list exactly, and others let a few features in ahead of it.
        listed = np.flatnonzero(random.random(len(cases)) < ON_THE_LIST)[:, None]
        lead = random.choice([0, 2 / len(free)], listed.shape)
        keys[listed, order] = lead * np.arange(len(order)) / max(len(order), 1) + np.linspace(
            -1e-6, 0, len(order)
        )
        sizes = random.integers(schema.most_steps + 1, size=(len(cases), 1))
        known = (keys.argsort(axis=1).argsort(axis=1) < sizes) | free
        return replace(cases, values=np.where(known[:, schema.owners], cases.values, np.nan))


def _typical_values(schema: Schema, cases: Cases) -> np.ndarray:
    """[columns]: the mean, or the commonest category."""
    typical = np.zeros(schema.width)
    for index, (column, cells) in enumerate(zip(schema.columns, cases.values.T, strict=True)):
        if len(filled := cells[~np.isnan(cells)]):
            is_text = bool(column.categories)
            typical[index] = np.bincount(filled.astype(int)).argmax() if is_text else filled.mean()
    return typical
