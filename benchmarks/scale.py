"""`afa init` and `afa run` on large tables: time and peak memory.

python -m benchmarks.scale [--tables letter 100000 1000000]

A number stands for that many generated rows of 50 columns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.cells import print_table, verdict

AFA = Path(sys.executable).parent / "afa"
COLUMNS = 50
MOST = {  # CPU-seconds and GB
    "letter": (240, 2),
    "100000": (1200, 3),
    "1000000": (14_400, 8),
}


def write_table(path: Path, rows: int) -> None:
    """Column 0 says which group of columns matters; half of the columns are noise."""
    random = np.random.default_rng(0)
    values = random.standard_normal((rows, COLUMNS), dtype=np.float32)
    evidence = values[:, 1:25].reshape(rows, 2, 12) @ (1.5 * 0.75 ** np.arange(12))
    logits = values[:, 0] + np.where(values[:, 0] > 0, evidence[:, 0], evidence[:, 1])
    labels = np.where(logits + random.logistic(size=rows) > 0, "ill", "well")
    pl.DataFrame(values).with_columns(outcome=labels).write_csv(path, float_precision=3)


def usage(*words: str | Path) -> tuple[float, float]:
    """A command's CPU-seconds, its children's included, and the GB of its largest process."""
    with subprocess.Popen([AFA, *words], stdout=sys.stderr) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"afa {words[0]} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20


def measure(table: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        source: list[str | Path] = ["--dataset", table]
        if table.isdigit():
            write_table(path := Path(folder) / "cases.csv", int(table))
            source = ["--data", path, "--label", "outcome"]
        start = time.perf_counter()
        used = np.array([usage("init", folder, *source), usage("run", folder)])
        seconds = time.perf_counter() - start
    cpu, peak, (most_cpu, most_gb) = used[:, 0].sum(), used[:, 1].max(), MOST[table]
    return [
        table,
        f"{seconds:.0f}",
        f"{cpu:.0f} (≤ {most_cpu}: {verdict(cpu <= most_cpu)})",
        f"{peak:.1f} (≤ {most_gb}: {verdict(peak <= most_gb)})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=MOST, default=list(MOST))
    rows = [measure(table) for table in parser.parse_args().tables]
    print_table("The whole pipeline", ["", "Seconds", "CPU-seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
