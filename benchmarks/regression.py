"""Numbers: R² against boosting on a forward-selected list, and how often the intervals hold.

python -m benchmarks.regression [--parts scores coverage] [--work DIR]
"""

import os
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from afa.core.dataset import Dataset
from afa.core.prices import to_units
from afa.metrics.intervals import bootstrap
from afa.metrics.scores import r2_shares
from afa.metrics.sweeps import outcomes_at
from afa.reading.table_dataset import dataset_from_table
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.problems import Problem, preset
from benchmarks.standings import DEFAULT_METHODS, SAVED, standing

COVERED = (0.88, 0.93)


def length_of_stay(_: Path, seed: int) -> Dataset:
    folder = Path(os.environ["AFA_DATA"], "support2")
    columns = [*pl.read_csv(folder / "prices.csv")["column"], "slos"]
    table = pl.read_csv(folder / "support2.csv", infer_schema_length=None).select(columns)
    prices = folder / "prices.csv"
    return dataset_from_table(
        table, "slos", prices=prices, task="regression", empty="unavailable", seed=seed
    )[0]


PROBLEMS = (
    Problem("wine", partial(preset, "wine"), 1),
    Problem("communities", partial(preset, "communities"), 1),
    Problem("length_of_stay", length_of_stay, 1),
)


def boosting_on_the_list(cell: Cell) -> np.ndarray:
    """Each test case's share in the mean R² of LightGBM on `fixed_list`'s features: [cases]."""
    dataset, schema = cell.dataset, cell.dataset.schema
    selector, free, predictions = cell.result("fixed_list").selector, schema.price_list.free, []
    for budget in schema.curve_budgets:
        order = selector.at(to_units(budget))[: None if schema.priced else int(budget)]
        columns = np.isin(schema.owners, order) | free[schema.owners]
        train, validation, development = (
            lightgbm.Dataset(cases.values[:, columns], cases.numbers)
            for cases in (dataset.train, dataset.validation, dataset.development)
        )
        settings = {"learning_rate": 0.05, "verbosity": -1, "num_threads": 1}
        stop = lightgbm.early_stopping(50, verbose=False)
        tuned = lightgbm.train(settings, train, 2000, [validation], callbacks=[stop])
        final = lightgbm.train(settings, development, tuned.best_iteration)
        predictions.append(final.predict(dataset.test.values[:, columns]))
    return r2_shares(dataset.test.numbers, np.column_stack(predictions), 1).mean(axis=1)


def scores(work: Path, seeds: list[int]) -> None:
    rows = []
    for problem in PROBLEMS:
        cell = problem.cell(work, seeds[0])
        found = [standing(cell, name) for name in DEFAULT_METHODS]
        saved, boosted = standing(cell, SAVED), boosting_on_the_list(cell)
        gap = bootstrap(saved.shares - boosted, groups=cell.dataset.test.groups)
        means = [shares.mean() for shares in (boosted, *(one.shares for one in found))]
        lead = f"{gap.value:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})"
        row = [problem.name, *(f"{mean:.4f}" for mean in means), saved.method, lead]
        rows.append([*row, verdict(gap.high >= 0), "yes" if gap.low > 0 else "no"])
    header = ["", "boosting", *DEFAULT_METHODS, "saved", "saved − boosting", "not behind", "ahead"]
    print_table("Mean R² over the budgets; the saved one must be ahead somewhere", header, rows)


def coverage(work: Path, seeds: list[int]) -> None:
    def span(shares: np.ndarray) -> str:
        met = COVERED[0] <= shares.min() and shares.max() <= COVERED[1]
        return f"{shares.min():.1%} to {shares.max():.1%}, {verdict(met)}"

    rows = []
    for problem in PROBLEMS:
        cell = problem.cell(work, seeds[0])
        schema, test = cell.dataset.schema, cell.dataset.test
        method = cell.choice.candidate(cell.choice.chosen)
        by_budget = outcomes_at(method, test, schema.curve_budgets)
        stopped = outcomes_at(method, test, [schema.budget], schema.task.stop_levels)
        first, last = by_budget.widths.mean(axis=0)[[0, -1]]
        spans = (span(outcomes.covered.mean(axis=0)) for outcomes in (by_budget, stopped))
        rows.append([problem.name, str(len(test)), *spans, f"{first:.3g} to {last:.3g}"])
    header = ["", "test cases", "at each budget", "stopping at each width", "mean width"]
    print_table("Coverage of the saved policy's intervals; the target is 88–93%", header, rows)


if __name__ == "__main__":
    run_parts(__doc__, [scores, coverage])
