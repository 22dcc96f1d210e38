"""A study in memory, whose patients are drawn from a known population."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from afa.budgeted.study.accounts import Accounts
from afa.budgeted.study.ledger import Ledger, StudyOptions
from afa.budgeted.study.study import Study
from afa.budgeted.study.table import StudyTable
from afa.budgeted.trees.training import results_on
from afa.core.dataset import Cases
from afa.core.schema import Schema

PATIENTS = 300


@dataclass(frozen=True)
class Step:
    study: Study
    population: Cases  # coded as the study's table is

    @property
    def true_error(self) -> float:
        return float(results_on(self.study.classifier, self.population).errors.mean())


def simulate(
    schema: Schema, population: Cases, options: StudyOptions, batch: int, sums: list[float]
) -> Iterator[Step]:
    """Order `batch` tests at a time. Yields at the start, and once each of `sums` is spent."""
    rows = np.random.default_rng(options.seed).integers(len(population), size=PATIENTS)
    patients, ledger = population[rows], Ledger(options=options)
    names, values = [str(row) for row in range(PATIENTS)], np.full_like(patients.values, np.nan)
    prices = np.tile(schema.price_list.prices, (PATIENTS, 1))

    def step() -> Step:
        seen, (cells, everyone) = _as_read(schema, values, population.values)
        table = StudyTable("study", seen, names, names, rows, patients.labels, cells, prices)
        return Step(Study(Accounts(table, ledger)), replace(population, values=everyone))

    yield (now := step())
    for total in sums:
        while orders := now.study.order_worklist(batch, round(total * 1e6) - ledger.spent):
            for order, case, feature in now.study.accounts.located(orders):
                slots = schema.slots_of(feature)
                values[case, slots] = patients.values[case, slots]
                if np.isnan(values[case, slots]).all():
                    ledger.refuse(order)
            now = step()
        yield now


def _as_read(
    schema: Schema, values: np.ndarray, others: np.ndarray
) -> tuple[Schema, list[np.ndarray]]:
    """A table that is read from a file has only the categories that have occurred in it."""
    columns, tables = list(schema.columns), [values.copy(), others.copy()]
    for slot, column in enumerate(columns):
        if column.kind == "categorical":
            seen = np.unique(values[~np.isnan(values[:, slot]), slot]).astype(int)
            columns[slot] = replace(column, categories=tuple(column.categories[i] for i in seen))
            if not len(seen):
                columns[slot] = replace(columns[slot], kind="numeric")
            codes = np.full(len(column.categories) + 1, np.nan)
            codes[seen] = np.arange(len(seen))
            for table in tables:
                table[:, slot] = codes[np.nan_to_num(table[:, slot], nan=-1).astype(int)]
    return replace(schema, columns=tuple(columns)), tables
