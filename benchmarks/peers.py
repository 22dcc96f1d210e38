"""Our GDFS and DIME beside their authors' code, on the same rows; and `afa.fit`'s time beside it.

The checkouts are iancovert/dynamic-selection and suinleelab/DIME. Both import pytorch-lightning,
and DIME needs its version 1 (with setuptools<80). What has no checkout is skipped.
"""

import argparse
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import torch

import afa
from afa.core.dataset import Cases
from afa.metrics.intervals import bootstrap
from afa.metrics.scores import Outcomes
from afa.metrics.sweeps import outcomes_at
from benchmarks import peers_authors
from benchmarks.cells import Cell, print_table, verdict
from benchmarks.problems import PAPER, PROBLEMS

PACKAGES = {"gdfs": "dynamic_selection", "dime": "dime"}
TRAINERS = {"gdfs": peers_authors.fit_gdfs, "dime": peers_authors.fit_dime}
COMPARABLE = (*PAPER, "letter")  # their code takes neither prices nor empty cells
SHARE_OF_THEIR_TIME = 0.2


@dataclass(frozen=True)
class AuthorsRun:
    probabilities: np.ndarray  # [test cases, budgets, classes]
    cpu_seconds: float  # of training

    def shares(self, cell: Cell) -> np.ndarray:
        """Each test case's share in `mean_score`: [cases]."""
        schema, labels = cell.dataset.schema, cell.dataset.test.labels
        spent = np.broadcast_to(schema.curve_budgets, self.probabilities.shape[:2])
        return Outcomes.of(schema, labels, spent, self.probabilities).shares().mean(axis=1)


def run_authors(cell: Cell, method: str, checkout: Path) -> AuthorsRun:
    code = peers_authors.import_from(checkout, PACKAGES[method])
    torch.manual_seed(cell.seed)
    np.random.seed(cell.seed)
    dataset, start = cell.dataset, time.process_time()
    beliefs = TRAINERS[method](code, dataset)
    seconds = time.process_time() - start
    return AuthorsRun(beliefs(dataset.test), seconds)


def authors(cell: Cell, method: str, checkout: Path) -> AuthorsRun:
    """`run_authors`, kept in the cell's folder. `method` is `gdfs` or `dime`."""
    path = cell.folder / f"authors-{method}.npz"
    if not path.exists():
        np.savez(path, **vars(run_authors(cell, method, checkout)))
    with np.load(path) as kept:
        return AuthorsRun(kept["probabilities"], float(kept["cpu_seconds"]))


def scores(cells: dict[str, list[Cell]], checkouts: dict[str, Path]) -> None:
    rows = [
        [problem, f"`{method}`", *_compared(seeds, method, checkout)]
        for method, checkout in checkouts.items()
        for problem, seeds in cells.items()
    ]
    header = ["Problem", "Method", "Ours", "Authors'", "Ours less theirs", "Ours, refitted"]
    title = "`mean_score` from the training rows. The refit adds the validation rows."
    print_table(title, [*header, "Our CPU-s, with it", "Their CPU-s"], rows)


def _compared(cells: list[Cell], method: str, checkout: Path) -> list[str]:
    runs = [authors(cell, method, checkout) for cell in cells]
    theirs = np.concatenate([run.shares(cell) for run, cell in zip(runs, cells, strict=True)])
    ours, refitted = np.concatenate([_our_shares(cell, method) for cell in cells], axis=1)
    # A row that several seeds test is drawn as one.
    gap = bootstrap(ours - theirs, groups=np.concatenate([c.dataset.test.ids for c in cells]))
    return [
        f"{ours.mean():.4f}",
        f"{theirs.mean():.4f}",
        f"{gap.value:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})",
        f"{refitted.mean():.4f}",
        f"{np.mean([cell.usage(method)['cpu_seconds'] for cell in cells]):.0f}",
        f"{np.mean([run.cpu_seconds for run in runs]):.0f}",
    ]


def _our_shares(cell: Cell, method: str) -> np.ndarray:
    """Before the refit and after it: [2, test cases]."""
    dataset, final = cell.dataset, cell.result(method)
    fits, budgets = (final.out_of_fold(), final), dataset.schema.curve_budgets
    return np.stack([outcomes_at(fit, dataset.test, budgets).shares().mean(axis=1) for fit in fits])


def speed(cell: Cell, checkout: Path) -> None:
    """Both are timed afresh, one after the other."""
    dataset = cell.dataset
    cases = Cases.join([dataset.development, dataset.test])
    names = [column.name for column in dataset.schema.columns]
    table = pl.DataFrame(cases.values, names, orient="row").with_columns(label=cases.labels)
    theirs = run_authors(cell, "gdfs", checkout).cpu_seconds
    start = time.process_time()
    afa.fit(table, "label", seed=cell.seed, verbose=False)
    ours = time.process_time() - start
    met = verdict(ours <= SHARE_OF_THEIR_TIME * theirs)
    header = ["`afa.fit`", "GDFS, its authors' code", "At most a fifth"]
    print_table("CPU-seconds on Spambase", header, [[f"{ours:.0f}", f"{theirs:.0f}", met]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for method in PACKAGES:
        parser.add_argument(f"--{method}", type=Path, help="the authors' checkout")
    parser.add_argument("--parts", nargs="+", choices=("scores", "speed"))
    parser.add_argument("--problems", nargs="+", choices=COMPARABLE, default=COMPARABLE)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--work", type=Path, help="keep the results here, and resume from them")
    arguments = parser.parse_args()
    checkouts = {method: path for method in PACKAGES if (path := getattr(arguments, method))}
    for method, package in PACKAGES.items():
        if method not in checkouts:
            print(f"Skipping the authors' {method}: no --{method} checkout was given.")
        elif not (checkouts[method] / package).is_dir():
            parser.error(f"--{method}: {checkouts[method]} has no folder {package}")
    torch.set_num_threads(1)
    parts = arguments.parts or ("scores", "speed")
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        if "scores" in parts and checkouts:
            cells = {
                name: PROBLEMS[name].cells(work, arguments.seeds) for name in arguments.problems
            }
            scores(cells, checkouts)
        if "speed" in parts and "gdfs" in checkouts:
            speed(PROBLEMS["spambase"].cell(work, 0), checkouts["gdfs"])


if __name__ == "__main__":
    main()
