"""`afa.check_method`: what a user's own method must keep to, tried on small generated tables.

The loop itself holds every method to the budget and shows it bought values only. These are the
faults that the loop cannot prevent.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import torch

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.trace import Trace
from afa.models.settings import ClassifierSettings
from afa.models.training import Run
from afa.reading.table_dataset import dataset_from_table
from afa.selectors.own_method import OwnMethod, checked, fit_own
from afa.steps.classifier import train_classifier

ROWS, SINGLE_CASES = 200, 12


def check_method(method: Any) -> None:
    """Raises `afa.InputError` for the first fault, and names the table that shows it."""
    name = str(getattr(method, "name", type(method).__name__))
    checked(name, method)
    settings = ClassifierSettings(width=16, trees=5, held_out_cases=0)
    with torch.random.fork_rng(devices=[]):
        for kind, dataset in _tables():
            network = train_classifier(dataset, settings, Run()).backbone
            try:
                fitted, refitted = (
                    fit_own(name, method, dataset.schema, dataset.train, network, 0)
                    for _ in range(2)
                )
                fault = next(_faults(fitted, refitted, dataset.test), None)
            except InputError as error:
                raise InputError(f"On {kind}: {error}") from error
            if fault:
                raise InputError(f"On {kind}: the method {name!r} {fault}")


def _faults(method: Method, refitted: Method, cases: Cases) -> Iterator[str]:
    trace, schema = method.run(cases), method.schema
    if not _same(trace, method.run(cases)):
        yield "answers the same cases differently a second time; it must keep nothing between calls"
    if not _same(trace, refitted.run(cases)):
        yield "comes out differently from the same rows; draw its random numbers from `seed`"
    singly = Trace.join([method.run(cases[row : row + 1]) for row in range(SINGLE_CASES)])
    if not _same(trace[np.arange(SINGLE_CASES)], singly):
        yield "treats a case alone otherwise than in a batch; each row must depend on itself only"
    if not schema.priced:
        short = method.run(cases, 2).order
        if not np.array_equal(short, trace.order[:, : short.shape[1]]):
            yield "orders differently under a smaller budget, which it must ignore without prices"
    own = method.selector
    assert isinstance(own, OwnMethod)
    restored = replace(own, fitted=own.fitted.copied())
    predictor = restored if method.predictor is own else method.predictor
    if not _same(trace, Method(schema, restored, predictor).run(cases)):
        yield "answers differently once it is saved and opened"


def _same(one: Trace, other: Trace) -> bool:
    steps = max(trace.order.shape[1] for trace in (one, other))
    one, other = one.padded(steps), other.padded(steps)
    beliefs = np.allclose(one.probabilities, other.probabilities, atol=1e-4)
    return beliefs and np.array_equal(one.order, other.order)


def _tables() -> Iterator[tuple[str, Dataset]]:
    random = np.random.default_rng(0)
    values = random.normal(size=(ROWS, 5))
    number = values[:, 0] + values[:, 1] * (values[:, 2] > 0) + 0.3 * random.normal(size=ROWS)
    plain = pl.DataFrame(values, list("abcde"))
    table = plain.with_columns(y=np.digitize(number, [-0.5, 0.5]))
    yield "a table of three classes", dataset_from_table(table, "y", budget=4)[0]
    yield (
        "a table of a number",
        dataset_from_table(plain.with_columns(y=number), "y", task="regression")[0],
    )

    values[:, 1:][random.random((ROWS, 4)) < 0.15] = np.nan
    table = pl.DataFrame(values, list("abcde")).with_columns(
        ward=random.choice(["east", "west", "north"], ROWS), y=number > 0
    )
    prices = pl.DataFrame(
        {
            "column": [*"abcde", "ward"],
            "price": [0.0, 2.5, 4, 4, 9, 0.5],
            "panel": [None, None, "salts", "salts", None, None],
            "group": [None, "blood", "blood", "blood", None, None],
            "group_fee": [None, 1.5, 1.5, 1.5, None, None],
        }
    )
    kind = "a table with prices, a free column, a panel, a category and empty cells"
    yield kind, dataset_from_table(table, "y", prices=prices, budget=12, empty="unavailable")[0]
