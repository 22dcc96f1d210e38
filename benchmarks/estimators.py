"""What a grid search waits for: one fit of 500 rows by 15 columns, and `import afa`."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from sklearn.datasets import make_classification, make_friedman1

import afa
from benchmarks.cells import print_table, run_parts, verdict

ROWS, COLUMNS, BUDGET = 500, 15, 5
MOST_FIT_SECONDS, MOST_IMPORT_SECONDS = 10, 0.5


def fit(_: Path, seeds: list[int]) -> None:
    """The median over the seeds, so the first fit's imports do not count."""
    tables = {
        afa.AcquisitionClassifier: make_classification(
            ROWS, COLUMNS, n_informative=6, random_state=0
        ),
        afa.AcquisitionRegressor: make_friedman1(ROWS, COLUMNS, noise=1, random_state=0),
    }
    rows = []
    for estimator, table in tables.items():
        for method in (None, "fixed_list"):
            times = []
            for seed in seeds[:3]:
                start = time.process_time()
                estimator(BUDGET, method=method, random_state=seed).fit(*table)
                times.append(time.process_time() - start)
            met = verdict(median(times) <= MOST_FIT_SECONDS)
            rows.append([estimator.__name__, method or "default", f"{median(times):.1f}", met])
    header = ["", "method", "CPU-seconds", f"≤ {MOST_FIT_SECONDS}"]
    print_table(f"Fitting {ROWS} rows by {COLUMNS} columns", header, rows)


def importing(_: Path, __: list[int]) -> None:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import afa"], check=True)
    seconds = time.perf_counter() - start
    row = [f"{seconds:.2f}", verdict(seconds < MOST_IMPORT_SECONDS)]
    print_table("`import afa`, with Python's start", ["Seconds", f"< {MOST_IMPORT_SECONDS}"], [row])


if __name__ == "__main__":
    run_parts(__doc__, [fit, importing])
