"""`afa.fit` as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from afa.batch import predict
from afa.core.errors import InputError
from afa.core.tasks import TaskName
from afa.fitting import fit
from afa.policy import method_of
from afa.reading.cells.kinds import indices
from afa.reading.cells.spelling import Names
from afa.reading.files.sources import TableSource
from afa.reading.spec import Empty

Prices = TableSource | Mapping[str, float] | Sequence[float] | None

# Beside the lists. The paper's stages and the exact tree would triple a fit's time, and seldom win.
QUICK_METHODS = ("refined",)


class _Acquisition(BaseEstimator):
    _task: ClassVar[TaskName]
    # With metadata routing on, cross-validation and searches then hand `groups` to `fit` unasked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # With `categorical`, scikit-learn's checks round all inputs, into copies of the label.
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: np.ndarray, label: Any, groups: Any) -> Self:
        table, options = self._frame(X, reset=True), self.get_params(deep=False)
        check_consistent_length(table, y, groups)
        if len(y) == 1:
            raise InputError("1 sample is too few to learn from")
        names, extra = [str(name) for name in table.columns], {}
        label = _unused(label if isinstance(label, str) and label.strip() else "y", names)
        if groups is not None:
            options["group"] = _unused("group", [*names, label])
            extra[options["group"]] = np.asarray(groups)
        options["prices"] = _by_name(options["prices"], names, getattr(X, "columns", None))
        if options["method"] is None and options["estimator"] is None:
            options["method"] = QUICK_METHODS
        allow = [options["allow"]] if isinstance(options["allow"], str) else options["allow"] or ()
        state = options.pop("random_state")
        seed = int(state) if isinstance(state, Integral) else _seed_from(state)
        labelled = _with_columns(table, {label: y, **extra})
        self.policy_ = fit(labelled, label, task=self._task, seed=seed, verbose=False, **options)
        self._allowed = [name for name in allow if Names(names).find(name)]  # and not the label
        return self

    def _results(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        return predict(self.policy_, self._frame(X, reset=False), allow=self._allowed)

    def _frame(self, X: Any, reset: bool) -> Any:
        """Columns without names are known by their place, as x0, x1, …"""
        is_frame = (hasattr(X, "iloc") and X.ndim == 2) or isinstance(X, pl.DataFrame)
        if not is_frame:
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        validate_data(self, X, reset=reset, skip_check_array=True)
        by_place = [f"x{place}" for place in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", by_place))
        if isinstance(X, pl.DataFrame):
            return X.rename(dict(zip(X.columns, names, strict=True)))
        import pandas as pd

        return pd.DataFrame(X).set_axis(names, axis=1).infer_objects()


class AcquisitionClassifier(ClassifierMixin, _Acquisition):
    """Buys each case's features one by one within `budget`, and decides its class.

    The arguments are those of `afa.fit`; `prices` may also be a number for each column. `predict`
    sees only what the policy buys. `policy_` is the fitted `afa.Policy`.
    """

    _task = "classification"

    def __init__(
        self,
        budget: float | None = None,
        prices: Prices = None,
        *,
        penalties: TableSource | None = None,
        positive: Any = None,
        sensitivity: float | None = None,
        rounds: int | None = None,
        empty: Empty | None = None,
        allow: Sequence[str] | None = None,
        method: Any = None,
        estimator: Any = None,
        params: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.budget, self.prices, self.penalties = budget, prices, penalties
        self.positive, self.sensitivity, self.rounds = positive, sensitivity, rounds
        self.allow, self.method, self.estimator = allow, method, estimator
        self.empty, self.params, self.random_state = empty, params, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that agree in `groups`, as a patient's do, are held out together."""
        labels = _targets(self, y, dtype=None)
        check_classification_targets(labels)
        classes = np.unique(labels)
        self._fit(X, labels, getattr(y, "name", None), groups)
        read = tuple(map(str, method_of(self.policy_).schema.classes))
        places = indices(pl.Series([str(name) for name in classes.tolist()]), read)
        if len(read) != len(classes) or np.isnan(places).any():
            del self.policy_
            raise InputError(
                f"the labels {classes.tolist()} are read as the classes {list(read)}: spellings of "
                "one word are one class, and a word for no value is none. Rename them"
            )
        self.classes_, self._places = classes, places.astype(np.int64)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """With penalties or a sensitivity, this need not be the likeliest class. Under critical
        limits, a case with an alert gets the positive one.
        """
        decisions, schema = self._results(X)["decision"], method_of(self.policy_).schema
        if decisions.has_nulls() and not schema.is_binary:
            raise InputError(
                "a case with an alert gets no decision, and `predict` must give one: use "
                "`policy_.predict`, which has `alerts`, or a price list without critical limits"
            )
        read = schema.classes
        decisions = decisions.fill_null(read[schema.positive_class])
        own = {read[place]: index for index, place in enumerate(self._places)}
        return self.classes_[decisions.replace_strict(own).to_numpy()]

    def predict_proba(self, X: Any) -> np.ndarray:
        found = self._results(X).select(pl.selectors.starts_with("probability_")).to_numpy()
        found = found[:, self._places].astype(np.float64)
        return found / found.sum(axis=1, keepdims=True)


class AcquisitionRegressor(RegressorMixin, _Acquisition):
    """Like `AcquisitionClassifier`, for a number. `policy_.predict` also gives its intervals."""

    _task = "regression"

    def __init__(
        self,
        budget: float | None = None,
        prices: Prices = None,
        *,
        error_price: float | None = None,
        width: float | None = None,
        rounds: int | None = None,
        empty: Empty | None = None,
        allow: Sequence[str] | None = None,
        method: Any = None,
        estimator: Any = None,
        params: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.budget, self.prices, self.rounds = budget, prices, rounds
        self.error_price, self.width = error_price, width
        self.allow, self.method, self.estimator = allow, method, estimator
        self.empty, self.params, self.random_state = empty, params, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that agree in `groups`, as a patient's do, are held out together."""
        return self._fit(X, _targets(self, y, np.float64), getattr(y, "name", None), groups)

    def predict(self, X: Any) -> np.ndarray:
        return self._results(X)["prediction"].to_numpy(writable=True)


def _by_name(prices: Any, names: list[str], headings: Any) -> Any:
    """Columns without names may be priced by their `headings`, or in an array by their place."""
    if isinstance(prices, list | tuple | np.ndarray):
        if len(prices) != len(names):
            raise InputError(f"there are {len(prices)} prices for {len(names)} columns")
        return dict(zip(names, prices, strict=True))
    if isinstance(prices, Mapping) or getattr(prices, "ndim", 0) == 1:  # or a pandas series
        named = dict(zip(range(len(names)) if headings is None else headings, names, strict=True))
        return {named.get(key, key): price for key, price in prices.items()}
    return prices


def _targets(estimator: BaseEstimator, y: Any, dtype: Any) -> np.ndarray:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")


def _seed_from(state: Any) -> int:
    """With None, fresh entropy: drawing from NumPy's global generator would change it."""
    generator = np.random.RandomState() if state is None else check_random_state(state)
    return int(generator.randint(2**31))


def _unused(name: str, taken: list[str]) -> str:
    while name.casefold() in map(str.casefold, taken):
        name += " (target)"
    return name


def _with_columns(table: Any, columns: dict[str, np.ndarray]) -> Any:
    if isinstance(table, pl.DataFrame):
        return table.with_columns(pl.Series(n, values.tolist()) for n, values in columns.items())
    return table.assign(**columns)
