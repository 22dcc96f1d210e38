"""Worklists, a study's stated error, and how the exact tree does on new cases.

    python -m benchmarks.study --work DIR [--parts batches coverage priced worklist tree]

A simulated study draws its patients from a data set's training and validation rows, so its true
error is the error on all those rows. Each seed stands for several studies. Data is read from
AFA_DATA, or downloaded.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from afa.budgeted.settings import MAX_TREE_STATES, STRATEGY, ExactTreeSettings
from afa.budgeted.study.ledger import StudyOptions
from afa.budgeted.study.progress import Progress
from afa.budgeted.trees.training import fit_with_expectation, regularised_tree, results_on
from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset
from benchmarks.cells import print_table, run_parts, verdict
from benchmarks.simulated_study import simulate
from pipeline.system.outputs import write_whole

CASE_BUDGETS = {"heart": 3, "votes": 2, "mushroom": 2}  # in features, each at price 1
SUMS = [20, 40, 60, 80, 100]
BATCH = 20
POPULATION = 1000
STUDIES_PER_SEED, SLOW_STUDIES_PER_SEED = 16, 6


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    if not path.exists():
        write_whole(path, json.dumps(compute()))
    return json.loads(path.read_text())


def preset(name: str, seed: int = 0) -> Dataset:
    with tempfile.TemporaryDirectory() as scratch:
        return load_dataset(DatasetSpec(preset=name), seed, Path(), Path(scratch))[0]


@cache
def population(name: str, budget: float, own_prices: bool = False) -> tuple[Schema, Cases]:
    dataset = preset(name)
    schema = replace(dataset.schema, budget=budget, priced=True)
    if not own_prices:
        plain = (replace(f, price=1.0, group=None, group_fee=0.0) for f in schema.features)
        schema = replace(schema, features=tuple(plain))
    return schema, Cases.join([dataset.train, dataset.validation]).sample(POPULATION, 0)


def options(schema: Schema, total: float, strategy: str, seed: int) -> StudyOptions:
    budgets = {"learning_budget": total, "case_budget": schema.budget}
    return StudyOptions(label="", prices="", id="", strategy=strategy, seed=seed, **budgets)


def true_errors(
    source: tuple[Schema, Cases], strategy: str, batch: int, sums: list[float], seed: int
) -> list[float]:
    steps = simulate(*source, options(source[0], sums[-1], strategy, seed), batch, sums)
    return [step.true_error for step in steps]


def studies(work: Path, seeds: list[int], per_seed: int, run: Callable[[int], Any]) -> np.ndarray:
    numbers = [1000 * seed + i for seed in seeds for i in range(per_seed)]
    return np.array([kept(work / f"{n}.json", partial(run, n)) for n in numbers])


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std(ddof=1) / len(values) ** 0.5


def shown(values: np.ndarray) -> str:
    return "{:.3f} ± {:.3f}".format(*mean_and_error(values))


def batches(work: Path, seeds: list[int]) -> None:
    ways = {
        "round robin": ("round_robin", BATCH, STUDIES_PER_SEED),
        "one at a time": (STRATEGY, 1, SLOW_STUDIES_PER_SEED),
        f"batches of {BATCH}": (STRATEGY, BATCH, STUDIES_PER_SEED),
    }
    rows = []
    for name, budget in CASE_BUDGETS.items():
        curves = [
            studies(
                work / "batches" / name / way,
                seeds,
                count,
                partial(true_errors, population(name, budget), strategy, batch, SUMS),
            )
            for way, (strategy, batch, count) in ways.items()
        ]
        for when, part in (("after 100", slice(-1, None)), ("mean of 20 to 100", slice(1, None))):
            errors = [curve[:, part].mean(axis=1) for curve in curves]
            robin, single, batched = map(mean_and_error, errors)
            gain = robin[0] - single[0]
            share, judged = (robin[0] - batched[0]) / gain, "no significant gain"
            if gain > 2 * np.hypot(robin[1], single[1]):
                judged = f"{share:.0%}, {verdict(share >= 0.8)}"
            rows.append([name, when, *map(shown, errors), judged])
    header = ["", "Purchases", *ways, "Gain kept; target ≥ 80%"]
    print_table("True error, ± one standard error", header, rows)


def stated_errors(source: tuple[Schema, Cases], seed: int) -> list[list[float]]:
    """After each batch: true error, stated error, its interval, and once the fall forecast."""
    rows = []
    for step in simulate(*source, options(source[0], SUMS[-1], STRATEGY, seed), BATCH, SUMS):
        progress = Progress(step.study)
        forecast = progress.forecast() if len(rows) == 2 else None
        fall = forecast.error_fall if forecast else 0
        rows.append([step.true_error, *astuple(progress.point.error), fall])
    return rows[1:]


def coverage(work: Path, seeds: list[int]) -> None:
    rows = []
    for name, budget in CASE_BUDGETS.items():
        run = partial(stated_errors, population(name, budget))
        found = studies(work / "coverage" / name, seeds, SLOW_STUDIES_PER_SEED, run)
        true, stated, low, high, fall = np.moveaxis(found, 2, 0)  # each [studies, batches]
        covered = (low <= true) & (true <= high)
        met = min(covered.mean(), covered[:, -1].mean()) >= 0.8
        figures = stated[:, -1].mean(), true[:, -1].mean(), (high - low)[:, -1].mean()
        rows.append(
            [
                name,
                f"{covered.mean():.0%}",
                f"{covered[:, -1].mean():.0%}, {verdict(met)}",
                *(f"{figure:.3f}" for figure in (*figures, fall[:, 1].mean())),
                shown(true[:, 1] - true[:, 2]),
            ]
        )
    header = ["", "Covered, all batches", "Covered after 100; target ≥ 80%", "Stated", "True"]
    header += ["Width", "Fall forecast for batch 3", "True fall"]
    print_table("The stated error and its 90% interval", header, rows)


def priced(work: Path, seeds: list[int]) -> None:
    source, sums, rows = population("heart", 110, own_prices=True), [500, 2000], []
    for strategy in ("round_robin", STRATEGY):
        run = partial(true_errors, source, strategy, 50, sums)
        errors = studies(work / "priced" / strategy, seeds, 2, run)
        rows.append([strategy, *map(shown, errors.T[1:])])
    title = "True error on heart at its own prices: 110 a case, batches of 50"
    print_table(title, ["", *(f"After {total:,}" for total in sums)], rows)


def worklist_seconds(case_budget: int) -> list[float]:
    """Wall-clock and CPU time. A tenth of the cells are known, so that every column has bins."""
    random = np.random.default_rng(0)
    labels, names = random.integers(2, size=500), [f"x{index}" for index in range(20)]
    values = random.normal(size=(500, 20)) + labels[:, None] * np.linspace(0, 1.5, 20)
    cells = np.where(random.random(values.shape) < 0.1, values.round(2).astype(str), "")
    lines = [f"P{i},{labels[i]},{','.join(row)}" for i, row in enumerate(cells)]
    words = f"--label y --id id --prices p.csv --learning-budget 1000 --case-budget {case_budget}"
    command = [sys.executable, "-m", "pipeline.cli", "budgeted", "next", "s.csv", *words.split()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.csv").write_text("\n".join([f"id,y,{','.join(names)}", *lines]))
        Path(folder, "p.csv").write_text("column,price\n" + "".join(f"{n},1\n" for n in names))
        start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*command, "--batch", "50"], cwd=folder, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return [time.perf_counter() - start, sum(after[:2]) - sum(before[:2])]


def worklist(work: Path, seeds: list[int]) -> None:
    rows = []
    for budget in (3, 4, 5, 20):
        wall, cpu = kept(work / "worklist" / f"{budget}.json", partial(worklist_seconds, budget))
        rows.append([str(budget), f"{wall:.1f} s", f"{cpu:.1f} s", verdict(wall <= 10)])
    header = ["Features a case", "Wall clock", "CPU", "Target ≤ 10 s"]
    print_table("A worklist of 50 for 500 patients and 20 features, with start-up", header, rows)


def tree_figures(way: str, seed: int) -> list[float]:
    dataset, start = preset("heart", seed), time.process_time()
    settings = ExactTreeSettings(max_states=MAX_TREE_STATES, smoothing=2 if "2" in way else None)
    if way == "exact_tree":
        fitted, expected = regularised_tree(dataset.schema, dataset.development, settings)
    else:
        fitted, _, expected = fit_with_expectation(dataset, settings, greedy=False)
    assert expected is not None
    test = results_on(fitted, dataset.test)
    doubt = 1 - test.probabilities.max(axis=1).mean()
    seconds = time.process_time() - start
    return [test.errors.mean(), expected.error.value, doubt, test.prices.mean(), seconds]


def tree(work: Path, seeds: list[int]) -> None:
    rows = []
    for way in ("afa budgeted tree", "exact_tree", "--smoothing 2"):
        found = [
            kept(work / "tree" / way / f"{s}.json", partial(tree_figures, way, s)) for s in seeds
        ]
        error, stated, doubt, price, seconds = np.mean(found, axis=0)
        met = error <= 0.22 and max(abs(stated - error), abs(doubt - error)) <= 0.05
        figures = shown(np.array(found)[:, 0]), f"{stated:.3f}", f"{doubt:.3f}", f"{price:.0f}"
        rows.append([way, *figures, f"{seconds:.1f} s", "" if "2" in way else verdict(met)])
    header = ["", "Test error", "Stated error", "1 − mean confidence", "Price", "CPU"]
    print_table("heart at the full budget", [*header, "≤ .22, and both within .05"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [batches, coverage, priced, worklist, tree])
