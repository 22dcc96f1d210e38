"""The protocol on paper beside its policy, on test cases, with real prices and penalties."""

import time
from functools import partial
from pathlib import Path

import numpy as np

from afa.core.folds import training_view
from afa.core.method import Method
from afa.methods.finishing import with_rounds
from afa.protocol.chart import Protocol
from afa.protocol.distilling import distil
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.rounds import PRICED

HEADER = ["", "boxes", "accuracy", "spend", "spend plus penalty", "CPU-s to make"]
ROUNDS = (None, 2)


def policies(cell: Cell) -> list[Method]:
    """The saved policy, for each of `ROUNDS`."""
    in_rounds = partial(with_rounds, cell.choice.to_save(), training_view(cell.dataset))
    return [in_rounds(count, cell.seed) for count in ROUNDS]


def timed(policy: Method, cell: Cell) -> tuple[Protocol, float]:
    start = time.process_time()
    return distil(policy, cell.dataset), time.process_time() - start


def means(protocols: list[Protocol], whose: str) -> list[float]:
    """Accuracy, spend and cost, over the seeds."""
    tests = [protocol.tested.figures for protocol in protocols if protocol.tested]
    error, spend, cost = (
        float(np.mean([getattr(figures[name], whose)[0] for figures in tests]))
        for name in ("error", "spend", "cost")
    )
    return [1 - error, spend, cost]


def report(name: str, work: Path, seeds: list[int]) -> list[Protocol]:
    """Returns each seed's protocol without a limit on rounds."""
    problem = next(problem for problem in PRICED if problem.name.startswith(name))
    cells, rows = problem.cells(work, seeds), []
    found = [[timed(policy, cell) for policy in policies(cell)] for cell in cells]
    for count, runs in zip(ROUNDS, zip(*found, strict=True), strict=True):
        protocols, seconds = [run[0] for run in runs], np.mean([run[1] for run in runs])
        boxes = ", ".join(str(protocol.chart.size) for protocol in protocols)
        for whose, size, took in (("protocol", boxes, f"{seconds:.1f}"), ("policy", "", "")):
            figures = "{:.2%} ${:.2f} ${:.2f}".format(*means(protocols, whose)).split()
            rows.append([f"{whose}, {count} rounds" if count else whose, size, *figures, took])
    print_table(f"{name} ({', '.join(cell.choice.chosen for cell in cells)})", HEADER, rows)
    return [runs[0][0] for runs in found]


def thyroid(work: Path, seeds: list[int]) -> None:
    (protocol,) = report("thyroid", work, seeds)
    accuracy, spend, _ = means([protocol], "protocol")
    met = protocol.chart.size <= 15 and accuracy >= 0.99 and spend <= 28
    print(f"\nAt most 15 boxes, and ≥ 99.0% for ≤ $28: {verdict(met)}")


def heart(work: Path, seeds: list[int]) -> None:
    report("heart", work, seeds)


def support2(work: Path, seeds: list[int]) -> None:
    report("support2", work, seeds)


if __name__ == "__main__":
    run_parts(__doc__, [thyroid, heart, support2])
