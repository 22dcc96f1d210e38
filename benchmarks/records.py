"""The stage `ingest` on generated records with MIMIC's headings: time and peak memory.

python -m benchmarks.records [--results 5000000 50000000] [--form csv|parquet]

A stay has about a hundred results over three days, of 24 listed tests and 8 others. Results are in
the order of their times, within each 10,000 stays. A stay is decided at 24 hours, and can
buy for 24 more.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from afa.models.tables.filling import with_gaps_filled
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import read_dataset
from benchmarks.cells import print_table, verdict

RESULTS_PER_STAY, TESTS, LISTED, PANEL = 100, 32, 24, 4
STAYS_PER_CHUNK = 10_000
TARGET_RESULTS, MOST_SECONDS, MOST_GB = 50_000_000, 300, 4
MINUTE = 60_000  # milliseconds


def chunk(first: int, stays: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The stays from `first` on, and their results. A sample gives the tests of one panel."""
    random = np.random.default_rng(first)
    ids, ill = first + np.arange(stays), random.random(stays) < 0.15
    admitted = ids * 10 * MINUTE + 16 * 10**11
    cases = pl.DataFrame(
        {
            "subject_id": ids // 2,
            "hadm_id": ids + 20_000_000,
            "admittime": admitted,
            "dischtime": admitted + random.integers(600, 12_000, stays) * MINUTE,
            "age": random.integers(18, 95, stays),
            "died": ill.astype(int),
        }
    )
    samples = stays * RESULTS_PER_STAY // PANEL
    stay = random.integers(0, stays, samples).repeat(PANEL)
    test = (random.integers(0, TESTS // PANEL, (samples, 1)) * PANEL + np.arange(PANEL)).ravel()
    collected = admitted[stay] + random.integers(0, 72 * 60, samples).repeat(PANEL) * MINUTE
    number = pl.when(pl.Series(random.random(len(stay)) > 0.01)).then(
        pl.Series(random.lognormal(test / 8 + 0.2 * ill[stay], 0.3).round(2))
    )
    results = pl.DataFrame({"labevent_id": first * RESULTS_PER_STAY + np.arange(len(stay))})
    results = results.with_columns(
        cases["subject_id", "hadm_id"][stay].get_columns(),
        itemid=50_000 + test,
        charttime=collected,
        storetime=collected + random.integers(10, 120, len(stay)) * MINUTE,
        value=number.cast(pl.String).fill_null("HEMOLYZED, SEE COMMENT"),
        valuenum=number,
        valueuom=pl.lit("mg/dL"),
    )
    times = pl.selectors.ends_with("time").cast(pl.Datetime("ms"))
    return cases.with_columns(times), results.with_columns(times).sort("charttime")


def write_records(folder: Path, count: int, form: str) -> None:
    stays, parts, seconds = count // RESULTS_PER_STAY, [], "%Y-%m-%d %H:%M:%S"
    (folder / "results").mkdir()
    for first in range(0, stays, STAYS_PER_CHUNK):
        cases, results = chunk(first, min(STAYS_PER_CHUNK, stays - first))
        parts.append(cases)
        if form == "parquet":
            results.write_parquet(folder / "results" / f"{first}.parquet")
            continue
        with (folder / "results" / "all.csv").open("ab") as file:
            results.write_csv(file, include_header=first == 0, datetime_format=seconds)
    pl.concat(parts).write_csv(folder / "cases.csv", datetime_format=seconds)
    listed = [(str(50_000 + test), 8, f"panel {test // PANEL}") for test in range(LISTED)]
    prices = pl.DataFrame([("age", 0, None), *listed], ["column", "price", "panel"], orient="row")
    prices.write_csv(folder / "prices.csv")


def usage(start: float) -> tuple[float, float, float]:
    """Seconds since `start`, and the CPU-seconds and peak GB of this process."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return time.perf_counter() - start, time.process_time(), peak


def ingest(folder: Path) -> dict[str, tuple[float, float, float]]:
    """The `usage` so far, after each half of `load_dataset`."""
    files = {"data": "cases.csv", "results": "results", "prices": "prices.csv"}
    spec = DatasetSpec.model_validate(files | {"label": "died", "at": "24h", "window": "24h"})
    start = time.perf_counter()
    dataset, _ = read_dataset(spec, 0, folder, folder)
    read = usage(start)
    with_gaps_filled(dataset, 0).save(folder / "dataset")
    return {"Read": read, "Filled in and saved": usage(start)}


def measure(count: int, form: str) -> list[list[str]]:
    fresh = multiprocessing.get_context("spawn")  # so that the peak is not the generator's
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool,
    ):
        pool.submit(write_records, Path(folder), count, form).result()
        used = pool.submit(ingest, Path(folder)).result()
    most = MOST_SECONDS * count / TARGET_RESULTS
    return [
        [
            f"{count:,}",
            until,
            f"{seconds:.0f} (≤ {most:.0f}: {verdict(seconds <= most)})",
            f"{cpu:.0f}",
            f"{peak:.1f} (≤ {MOST_GB}: {verdict(peak <= MOST_GB)})",
        ]
        for until, (seconds, cpu, peak) in used.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = [TARGET_RESULTS // 10, TARGET_RESULTS]
    parser.add_argument("--results", nargs="+", type=int, default=sizes)
    parser.add_argument("--form", choices=("csv", "parquet"), default="csv")
    arguments = parser.parse_args()
    rows = [row for count in arguments.results for row in measure(count, arguments.form)]
    print_table(
        "Ingesting records", ["Results", "Until", "Seconds", "CPU-seconds", "Peak GB"], rows
    )


if __name__ == "__main__":
    main()
