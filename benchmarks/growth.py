"""How one fit's time and memory grow with ten times the columns, the classes and the rounds.

python -m benchmarks.growth
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import polars as pl

import afa
from benchmarks.cells import print_table, verdict

ROWS, BUDGET = 4000, 10
SMALL = {"columns": 20, "classes": 3}
PAIRS = {
    "columns": (SMALL, SMALL | {"columns": 200}),
    "classes": (SMALL, SMALL | {"classes": 30}),
    "rounds": (SMALL | {"rounds": 1}, SMALL | {"rounds": 10}),
}


def usage(columns: int, classes: int, rounds: int | None = None) -> tuple[float, float]:
    """CPU-seconds and peak GB, imports included."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=ROWS)
    means = random.normal(size=(classes, columns)) * 0.9 ** np.arange(columns)
    table = pl.DataFrame(means[labels] + random.normal(size=(ROWS, columns)))
    table = table.with_columns(y=pl.format("class {}", pl.Series(labels)))
    afa.fit(table, "y", budget=BUDGET, rounds=rounds, verbose=False)
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    measured, rows = {}, []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, sizes in PAIRS.items():
            for size in sizes:
                if str(size) not in measured:
                    measured[str(size)] = pool.submit(usage, **size).result()
            small, large = np.array([measured[str(size)] for size in sizes])
            figures = (f"{a:.1f} to {b:.1f}" for a, b in zip(small, large, strict=True))
            rows.append([name, *figures, verdict(bool((large <= 10 * small).all()))])
    print_table("Ten times the", ["", "CPU-s", "GB", "at most tenfold"], rows)


if __name__ == "__main__":
    main()
