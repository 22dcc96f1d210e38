"""A trained policy: what `afa.load` and `afa.fit` return."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.privacy import withheld
from afa.core.saved_method import SavedMethod
from afa.metrics.curves import CURVE_COLUMNS, Curves
from afa.metrics.notebook import policy_html
from afa.reading.files.sources import TableSource
from afa.running.batches import predict_batch, read_batch
from afa.running.case import Case
from afa.running.limits import within
from afa.storage.policy_folder import id_once_saved, write_policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from afa.metrics.validation import Assessment


class Policy:
    """What `afa.load` and `afa.fit` return. It holds no case's data, so threads may share it."""

    _withheld = 0  # the permissions that its saved files lack
    _id: str | None = None  # if it was loaded

    def __init__(self, method: Method, name: str) -> None:
        self._method, self._name = SavedMethod.of(method), name

    def __repr__(self) -> str:
        schema = self._method.schema
        return f"<afa policy {self.name} for {schema.label!r}, budget up to {schema.budget:g}>"

    def _repr_html_(self) -> str:
        return policy_html(self._method, self.name)

    @property
    def name(self) -> str:
        """The method that won on validation cases, such as `stage2`."""
        return self._name

    def start(
        self,
        budget: float | None = None,
        confidence: float | None = None,
        known: Mapping[str, Any] | None = None,
        width: float | None = None,
    ) -> Case:
        """Begin a case that spends at most `budget` and stops once a class is `confidence` likely.

        For a number, it stops once the interval is at most `width` wide. All three default to what
        the policy was trained with. `known` holds raw values by column that are already in the
        chart: they are free, and do not count against the budget.
        """
        return Case(*limited(self, budget, confidence, width), known)

    def predict(
        self,
        table: TableSource,
        budget: float | None = None,
        *,
        confidence: float | None = None,
        width: float | None = None,
        known: Sequence[str] = (),
        keep: Sequence[str] = (),
        allow: Sequence[str] = (),
        encoding: str | None = None,
        results: TableSource | None = None,
    ) -> Any:
        """The columns of `afa predict`, as a polars frame; or a pandas one, if `table` is.

        The `known` columns cost nothing, and those to `keep` are copied to the result. A column
        that has moved as a whole, as into other units, is refused unless `allow` names it. With
        `results`, a row per result, each case is decided at the policy's decision times.
        """
        keep, known = ([names] if isinstance(names, str) else names for names in (keep, known))
        method, budget = limited(self, budget, confidence, width)
        batch = read_batch(
            method, table, keep=keep, allow=allow, encoding=encoding, results=results
        )
        decided = predict_batch(method, budget, batch, known)
        if not hasattr(table, "iloc"):
            return decided
        import pandas as pd

        index = table.index if batch.positions is None else table.index[batch.positions]
        return pd.DataFrame(decided.to_dict(as_series=False), index=index)

    def evaluate(
        self,
        table: TableSource,
        by: str | Sequence[str] = (),
        *,
        label: str | None = None,
        group: str | None = None,
        budget: float | None = None,
        confidence: float | None = None,
        width: float | None = None,
        allow: Sequence[str] = (),
        encoding: str | None = None,
        results: TableSource | None = None,
    ) -> "Assessment":
        """What `afa evaluate` computes on a table, overall and `by` subgroup.

        Without outcomes, that is drift, spend and decision rates, and it warns.
        Rows that agree in `group` are one patient's. By default patients are found as in training.
        """
        from afa.metrics.validation import Assessment
        from afa.running.validating import read_labelled, validate

        method, _ = limited(self, None, confidence, width)
        labelled = read_labelled(
            method,
            table,
            label=label,
            by=by,
            group=group,
            allow=allow,
            encoding=encoding,
            results=results,
            outcomes="optional",
        )
        found = validate(method, self.name, labelled, budget)
        if found.label is None:
            warnings.warn(found.flags[0].message, stacklevel=2)
        return Assessment(found, method, labelled.cases)

    def recalibrate(
        self,
        table: TableSource,
        *,
        label: str | None = None,
        group: str | None = None,
        allow: Sequence[str] = (),
        encoding: str | None = None,
        results: TableSource | None = None,
        verbose: bool = True,
    ) -> "Policy":
        """A new policy for the site or year of a labelled table; this one stays as it is.

        Calibration, threshold and stopping are fitted again. If `verbose`, what changed is printed.
        """
        from afa.choosing.recalibration import recalibrated, require_recalibratable
        from afa.running.validating import read_labelled

        require_recalibratable(self._method)
        labelled = read_labelled(
            self._method,
            table,
            label=label,
            group=group,
            allow=allow,
            encoding=encoding,
            results=results,
        )
        method, notes = recalibrated(self._method, self.name, id_of(self), labelled)
        for note in notes:
            if verbose:
                print(note)
            elif note.startswith("Warning"):
                warnings.warn(note, stacklevel=2)
        policy = Policy(method, self.name)
        policy._withheld = self._withheld | withheld([table, results])
        return policy

    @property
    def curves(self) -> pl.DataFrame:
        """Each `method`'s `score` and mean `spent` by `budget`, on rows held out in training."""
        curves = self._method.curves
        return curves.frame() if isinstance(curves, Curves) else pl.DataFrame(schema=CURVE_COLUMNS)

    def plot(self) -> "Figure":
        """`curves`, as a matplotlib figure."""
        if not isinstance(self._method.curves, Curves):
            raise InputError("this policy was saved without curves; `evaluate` gives a table's")
        return self._method.curves.figure(self.name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `afa.load` opens, replacing any policy that is there."""
        write_policy(self._method, self.name, Path(path).expanduser(), self._withheld)


def method_of(policy: Policy) -> SavedMethod:
    """A function and not an attribute, as every attribute of a `Policy` is public."""
    return policy._method


def id_of(policy: Policy) -> str:
    """The id by which the service and the pages name it."""
    return policy._id or id_once_saved(policy._method, policy.name)


def as_private_as(policy: Policy, sources: Iterable[object]) -> Policy:
    """Its saved files will be open to no one who cannot read `sources`."""
    policy._withheld = withheld(sources)
    return policy


def limited(
    policy: Policy, budget: float | None, confidence: float | None, width: float | None = None
) -> tuple[SavedMethod, float]:
    """Check a user's limits; return the method and the budget to run with."""
    return within(method_of(policy), budget, confidence, width)
