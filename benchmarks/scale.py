"""`afa init` and `afa run` on generated tables of 50 columns: wall time and peak memory."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

AFA = Path(sys.executable).parent / "afa"
COLUMNS = 50
BASE_ROWS = 100_000


def write_table(path: Path, rows: int) -> None:
    """Column 0 says which group of columns matters; half of the columns are noise."""
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, COLUMNS), dtype=np.float32)
    evidence = values[:, 1:25].reshape(rows, 2, 12) @ (1.5 * 0.75 ** np.arange(12))
    logits = values[:, 0] + np.where(values[:, 0] > 0, evidence[:, 0], evidence[:, 1])
    labels = np.where(logits + random.logistic(size=rows) > 0, "ill", "well")
    pl.DataFrame(values).with_columns(outcome=labels).write_csv(path, float_precision=3)


def measure(rows: int) -> tuple[float, float]:
    """Seconds, and the GB of the largest process so far."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "cases.csv"
        write_table(table, rows)
        start = time.perf_counter()
        for words in (["init", folder, "--data", table, "--label", "outcome"], ["run", folder]):
            subprocess.run([AFA, *words], check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20


def main() -> None:
    print("| Rows | Seconds | Peak GB | Target | |\n|---|---|---|---|---|")
    most_seconds = 600.0
    for rows, most_gb in ((BASE_ROWS, 3), (10 * BASE_ROWS, 8)):
        seconds, peak = measure(rows)
        met = "met" if seconds <= most_seconds and peak <= most_gb else "missed"
        target = f"≤ {most_seconds:.0f} s, {most_gb} GB"
        print(f"| {rows:,} | {seconds:.0f} | {peak:.1f} | {target} | {met} |", flush=True)
        most_seconds = 12 * seconds


if __name__ == "__main__":
    main()
