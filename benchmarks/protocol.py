"""The protocol on paper beside its policy, on test cases, with real prices and penalties."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from afa.core.folds import training_view
from afa.selectors.flowchart.chart import Protocol
from afa.selectors.flowchart.distilling import protocol_of
from afa.stopping.fitting import with_rounds
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.problems import Problem, preset
from benchmarks.rounds import PRICED

HEADER = ["", "boxes", "accuracy", "spend", "spend plus penalty", "CPU-s to make"]
PROBLEMS = {problem.name: problem for problem in PRICED}
THYROID_AS_IT_COMES = Problem("thyroid_without_penalties", partial(preset, "thyroid"), 1)


def timed(cell: Cell, rounds: int | None) -> tuple[Protocol, float]:
    choice, view = cell.choice, training_view(cell.dataset)
    leader = choice.aim.limited(choice.candidate(choice.leader), choice.limits(choice.leader))
    policy = with_rounds(leader, view, rounds, cell.seed)
    start = time.process_time()
    return protocol_of(policy, cell.dataset), time.process_time() - start


def mean(protocols: Sequence[Protocol], whose: str, figure: str) -> float | None:
    """Over the seeds; None for a figure that does not apply."""
    found = [protocol.tested.figures.get(figure) for protocol in protocols if protocol.tested]
    return float(np.mean([getattr(one, whose)[0] for one in found])) if all(found) else None


def report(problem: Problem, work: Path, seeds: list[int]) -> Protocol:
    """Returns the first seed's protocol, without a limit on rounds."""
    cells, rows, first = problem.cells(work, seeds), [], []
    # Without penalties nothing would keep a round small.
    for rounds in (None, 2) if cells[0].dataset.schema.penalties else (None,):
        protocols, seconds = zip(*(timed(cell, rounds) for cell in cells), strict=True)
        first.append(protocols[0])
        boxes, took = ", ".join(str(one.chart.size) for one in protocols), f"{np.mean(seconds):.1f}"
        for whose, size, cpu in (("protocol", boxes, took), ("policy", "", "")):
            error, *amounts = (mean(protocols, whose, key) for key in ("error", "spend", "cost"))
            money = ["" if amount is None else f"${amount:.2f}" for amount in amounts]
            name = f"{whose}, {rounds} rounds" if rounds else whose
            rows.append([name, size, f"{1 - error:.2%}", *money, cpu])
    print_table(f"{problem.name} ({', '.join(cell.choice.leader for cell in cells)})", HEADER, rows)
    return first[0]


def thyroid(work: Path, seeds: list[int]) -> None:
    for problem in (PROBLEMS["thyroid"], THYROID_AS_IT_COMES):
        protocol = report(problem, work, seeds)
        error, spend = (mean([protocol], "protocol", key) for key in ("error", "spend"))
        met = protocol.chart.size <= 15 and error <= 0.01 and spend <= 28
        print(f"\nAt most 15 boxes, and ≥ 99.0% for ≤ $28: {verdict(met)}")


def heart(work: Path, seeds: list[int]) -> None:
    report(PROBLEMS["heart"], work, seeds)


def support2(work: Path, seeds: list[int]) -> None:
    report(PROBLEMS["support2_penalties"], work, seeds)


if __name__ == "__main__":
    run_parts(__doc__, [thyroid, heart, support2])
