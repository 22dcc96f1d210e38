"""The two stages of Guney et al.: the poster's rows and their controls, and a random order.

python -m benchmarks.tables [--parts poster against_random] [--work DIR]

It shares the work folder of `benchmarks.broad`. The stages have afa's short default schedules;
examples/paper/tables.yaml has the authors'.
"""

from functools import partial
from pathlib import Path

import numpy as np

from afa.core.dataset import Dataset
from afa.core.folds import training_view
from afa.metrics.sweeps import case_objectives
from afa.reading.spec import DatasetSpec
from afa.selectors.rankings import random_order
from afa.steps.ingest import load_dataset
from afa.stopping.fitting import with_stop_rule
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.problems import PAPER, PROBLEMS, Problem
from benchmarks.standings import paired
from examples.make_example import write_example
from pipeline.report.paper import PUBLISHED, ROWS


def poster(work: Path, seeds: list[int]) -> None:
    rows = []
    for problem in PAPER:
        cells = [
            cell.changed({"stage2": {"ablation": True}})
            for cell in PROBLEMS[problem].cells(work, seeds)
        ]
        shares = {
            name: [cell.shares(name, partial(cell.result, name)) for cell in cells] for name in ROWS
        }
        published = [str(score) for score, _ in PUBLISHED[problem]] + [""] * 2
        for name, theirs in zip(ROWS, published, strict=True):
            scores = [seed.mean() for seed in shares[name]]
            lead = paired(cells, np.concatenate(shares["stage2"]) - np.concatenate(shares[name]))
            own = f"{np.mean(scores):.4f} ± {np.std(scores, ddof=len(scores) > 1):.4f}"
            gap = f"{lead.value:+.4f} ({lead.low:+.4f} to {lead.high:+.4f})"
            rows.append([problem, name, own, gap * (name != "stage2"), theirs])
    print_table("The poster's table", ["", "", "Over seeds", "Lead of stage2", "Published"], rows)


def _clinic(folder: Path, seed: int) -> Dataset:
    write_example(folder)
    files = {"data": "patients.csv", "prices": "prices.csv", "penalties": "penalties.csv"}
    return load_dataset(DatasetSpec(**files, label="outcome", rounds=2), seed, folder, folder)[0]


def _leads(cell: Cell) -> np.ndarray:
    """Of `stage2` over a random order, in score or in money saved: [test cases]."""
    view, results = training_view(cell.dataset), cell.results("stage2")
    shuffled, own = (
        case_objectives(with_stop_rule(method, view, cell.seed), cell.dataset.test)
        for method in (random_order(view, results["classifier"], None, cell.run), results["stage2"])
    )
    return shuffled - own


def against_random(work: Path, seeds: list[int]) -> None:
    rows = []
    for problem in (Problem("clinic_two_rounds", _clinic, 5), *PROBLEMS.values()):
        cells = problem.cells(work, seeds)
        lead = paired(cells, np.concatenate([_leads(cell) for cell in cells]))
        gap = f"{lead.value:+.4g} ({lead.low:+.4g} to {lead.high:+.4g})"
        rows.append([problem.name, gap, verdict(lead.value > 0)])
    print_table("stage2 against a random order", ["", "Lead", "Ahead"], rows)


if __name__ == "__main__":
    run_parts(__doc__, [poster, against_random])
