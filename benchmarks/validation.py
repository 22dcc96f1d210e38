"""The time that `afa evaluate` takes on 10,000 rows of support2, from start to written report.

python -m benchmarks.validation [POLICY_FOLDER]

It reads support2 from $AFA_DATA. Without a folder, a policy is trained first, on the study's
first phase. The table is the second phase, repeated up to 10,000 rows.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import afa

ROWS = 10_000
MOST_SECONDS = 60
FIRST_PHASE = 4301
LABEL = "hospdead"
BY = ("sex", "age", "race", "dzgroup")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", metavar="POLICY_FOLDER", nargs="?", type=Path)
    policy = parser.parse_args().policy
    if "AFA_DATA" not in os.environ:
        parser.error("set AFA_DATA to the folder that holds support2/")
    data = Path(os.environ["AFA_DATA"]) / "support2"
    columns = pl.read_csv(data / "prices.csv")["column"]
    table = pl.read_csv(data / "support2.csv", infer_schema=False).select(*columns, LABEL)
    with tempfile.TemporaryDirectory() as scratch:
        old, new, out = (Path(scratch) / name for name in ("old.csv", "new.csv", "out"))
        table[np.resize(np.arange(FIRST_PHASE, len(table)), ROWS)].write_csv(new)
        if policy is None:
            table[:FIRST_PHASE].write_csv(old)
            policy = Path(scratch) / "policy"
            afa.fit(old, LABEL, prices=data / "prices.csv", budget=100).save(policy)
        command = [sys.executable, "-m", "pipeline.cli", "evaluate", policy, new, "--out", out]
        start, cpu_start = time.perf_counter(), _children_cpu_seconds()
        subprocess.run([*command, "--by", *BY], check=True, stdout=sys.stderr)
        seconds, cpu = time.perf_counter() - start, _children_cpu_seconds() - cpu_start
        name = afa.load(policy).name
    print(f"| Target | Measured (`{name}`) | Met |\n|---|---|---|")
    print(
        f"| `afa evaluate` on {ROWS:,} rows, by {len(BY)} columns, ≤ {MOST_SECONDS} s "
        f"| {seconds:.1f} s ({cpu:.1f} CPU-s) | {'yes' if seconds <= MOST_SECONDS else 'no'} |"
    )


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
