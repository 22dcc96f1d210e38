"""Rounds: how much of the saving two of them keep, and how long a round takes to plan."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from afa.core.dataset import Dataset
from afa.core.prices import Feature
from afa.metrics.intervals import bootstrap
from afa.metrics.sweeps import outcomes_at
from afa.policy import Policy
from afa.stopping.fitting import with_rounds, with_stop_rule
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.problems import (
    PROBLEMS,
    SUPPORT2_PENALTIES,
    Problem,
    cube,
    support2,
    with_penalties,
)

KEPT_SHARE, MOST_MILLISECONDS = 0.7, 50
FEATURES, TIMED_CASES = 60, 100


def _support2_with_penalties(folder: Path, seed: int) -> Dataset:
    return with_penalties(support2(folder, seed), SUPPORT2_PENALTIES)


PRICED = (
    PROBLEMS["thyroid"],
    PROBLEMS["heart"],
    Problem("support2_penalties", _support2_with_penalties, 1),
)


def with_minutes(cell: Cell) -> Cell:
    """Times in the price list bring the comparison of rounds, and change no training."""
    schema = replace(cell.dataset.schema, minutes=(1.0,) * len(cell.dataset.schema.features))
    return Cell(cell.folder, replace(cell.dataset, schema=schema), cell.seed)


def savings(work: Path, seeds: list[int]) -> None:
    rows = []
    for problem in PRICED:
        names, costs = [], []
        for cell in map(with_minutes, problem.cells(work, seeds)):
            test, budgets = cell.dataset.test, [cell.dataset.schema.budget]
            ways = cell.evaluator.selection.by_rounds
            costs.append([outcomes_at(method, test, budgets).costs[:, 0] for _, method in ways])
            names.append(ways[-1][0])
        by_way = np.concatenate(costs, axis=1)
        panel, _, _, two, _, unlimited = by_way
        saving = bootstrap(panel - unlimited)
        kept = (panel - two).mean() / saving.value if saving.low > 0 else None
        rows.append(
            [
                f"{problem.name} ({', '.join(dict.fromkeys(names))})",
                *(f"{cost:.1f}" for cost in by_way.mean(axis=1)),
                f"{saving.value:.1f} [{saving.low:.1f}, {saving.high:.1f}]",
                "" if kept is None else f"{kept:.0%}",
                "no significant saving" if kept is None else verdict(kept >= KEPT_SHARE),
            ]
        )
    ways_header = ["panel", "two-step list", "1 round", "2 rounds", "3 rounds", "unlimited"]
    header = ["", *ways_header, "unlimited saves", "two rounds keep", f"≥ {KEPT_SHARE:.0%}"]
    print_table("Mean price plus penalty on test cases", header, rows)


def _sixty_features(folder: Path, seed: int) -> Dataset:
    """Three blocks of CUBE side by side, with prices and fees. The budget buys them all."""
    blocks = [cube(2000, False, folder, seed + block) for block in range(FEATURES // 20)]
    random, first = np.random.default_rng(seed), blocks[0]
    names = [f"x{index}" for index in range(FEATURES)]
    features = tuple(
        Feature(name, (name,), int(random.integers(1, 10)), f"draw {index % 4}", 3)
        for index, name in enumerate(names)
    )
    columns = tuple(replace(first.schema.columns[0], name=name) for name in names)
    budget = sum(feature.price for feature in features) + 4 * 3 * 3
    schema = replace(first.schema, features=features, columns=columns, priced=True, budget=budget)
    values = np.hstack(
        [np.vstack([b.train.values, b.validation.values, b.test.values]) for b in blocks]
    )
    splits = (first.train, first.validation, first.test)
    parts = np.split(values, np.cumsum([len(cases) for cases in splits[:2]]))
    return Dataset(schema, *(replace(c, values=v) for c, v in zip(splits, parts, strict=True)))


def latency(work: Path, seeds: list[int]) -> None:
    """Without penalties nothing stops a case, so its rounds are as large as they can be."""
    cell = Problem("sixty_features", _sixty_features, 1).cell(work, seeds[0])
    dataset, rows = cell.dataset, []
    names = [column.name for column in dataset.schema.columns]
    for name in ("stage2", "refined"):
        finished = with_stop_rule(cell.result(name), dataset, cell.seed)
        policy, seconds = Policy(with_rounds(finished, dataset, 3, cell.seed), name), []
        policy.start().next_round()  # the first call loads the trees
        for values in dataset.test.values[:TIMED_CASES].tolist():
            chart, start = dict(zip(names, values, strict=True)), time.process_time()
            case = policy.start()
            while features := case.next_round():
                seconds.append(time.process_time() - start)
                start = time.process_time()
                case.observe({column: chart[column] for f in features for column in f.columns})
        median, slow = 1000 * np.quantile(seconds, [0.5, 0.99])
        rows.append(
            [f"`{name}`", f"{median:.1f}", f"{slow:.1f}", verdict(slow <= MOST_MILLISECONDS)]
        )
    title = f"`next_round` at {FEATURES} features, with the `observe` before it, in CPU ms"
    print_table(title, ["", "median", "99th percentile", f"≤ {MOST_MILLISECONDS}"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [savings, latency])
