"""Latency of `next_feature` and batch throughput, for a policy trained on Spambase.

python -m benchmarks.serving [POLICY_FOLDER]

The folder is a workspace's `data/spambase/seed-<n>/policy`; the cases are the test cases beside it.
Without one, a workspace is trained first.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from afa.batch import predict
from afa.core.dataset import Dataset
from afa.policy import Policy
from afa.reading.cells.encoding import decode_value
from afa.saved import load
from pipeline.serving.result_file import write_results

LIVE_CASES = 100
BATCH_CASES = 20_000
MOST_MILLISECONDS = 5
FEWEST_CASES_A_SECOND = 6000


def train(workspace: Path) -> Path:
    for words in (["init", str(workspace), "--dataset", "spambase"], ["run", str(workspace)]):
        subprocess.run(
            [sys.executable, "-m", "pipeline.cli", *words], check=True, stdout=sys.stderr
        )
    return workspace / "data" / "spambase" / "seed-0" / "policy"


def raw_test_cases(folder: Path) -> pl.DataFrame:
    dataset = Dataset.load(folder)
    columns = zip(dataset.schema.columns, dataset.test.values.T, strict=True)
    return pl.DataFrame(
        {
            column.name: values
            if column.kind == "numeric"
            else [decode_value(column, v) for v in values]
            for column, values in columns
        }
    )


def live_milliseconds(policy: Policy, charts: pl.DataFrame) -> tuple[float, float]:
    """The medians of `next_feature` alone, and together with the `observe` that follows it."""
    asking, whole = [], []
    for chart in charts.head(LIVE_CASES).iter_rows(named=True):
        case = policy.start()
        while True:
            start = time.perf_counter()
            if (feature := case.next_feature()) is None:
                break
            asking.append(time.perf_counter() - start)
            case.observe({column: chart[column] for column in feature.columns})
            whole.append(time.perf_counter() - start)
    return 1000 * median(asking), 1000 * median(whole)


def batch_speed(policy: Policy, charts: pl.DataFrame, scratch: Path) -> tuple[float, float]:
    """Cases a second from one CSV file to another, and the mean number of features bought."""
    charts[np.resize(np.arange(len(charts)), BATCH_CASES)].write_csv(scratch / "cases.csv")
    start = time.perf_counter()
    results = predict(policy, scratch / "cases.csv")
    write_results(results, scratch / "results.csv")
    seconds = time.perf_counter() - start
    return BATCH_CASES / seconds, results["features"].list.len().to_numpy().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", metavar="POLICY_FOLDER", nargs="?", type=Path)
    folder = parser.parse_args().policy
    with tempfile.TemporaryDirectory() as scratch:
        folder = folder or train(Path(scratch) / "workspace")
        policy, charts = load(folder), raw_test_cases(folder.resolve().parent / "dataset")
        asking, whole = live_milliseconds(policy, charts)
        speed, features = batch_speed(policy, charts, Path(scratch))
    rows = [
        (f"{what}, median ≤ {MOST_MILLISECONDS} ms", f"{ms:.2f} ms", ms <= MOST_MILLISECONDS)
        for what, ms in [("`next_feature`", asking), ("`next_feature` with `observe`", whole)]
    ]
    rows.append(
        (
            f"Batch, CSV to CSV, ≥ {FEWEST_CASES_A_SECOND:,} cases a second at 20 features each",
            f"{speed:,.0f} at {features:.1f} each",
            speed >= FEWEST_CASES_A_SECOND and features >= 20,
        )
    )
    print(f"| Target | Measured (`{policy.name}`) | Met |\n|---|---|---|")
    for target, measured, met in rows:
        print(f"| {target} | {measured} | {'yes' if met else 'no'} |")


if __name__ == "__main__":
    main()
