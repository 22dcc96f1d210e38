"""Every method on every problem: score, paired interval against `stopped_list`, rank, CPU time.

python -m benchmarks.broad --work DIR [--problems letter ...] [--rivals gdfs ...] [--seeds 0 1]

It resumes from DIR, and writes the whole table to DIR/broad.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.stats import rankdata

from afa.choosing.selection import STOPPED_LIST
from benchmarks.cells import Cell, print_table, verdict
from benchmarks.problems import PROBLEMS
from benchmarks.standings import DEFAULT_METHODS, RIVALS, SAVED, gap, standing

TARGETS = {
    "spambase": 0.968,
    "metabric": 0.725,
    "ckd": 0.828,
    "actg175": 0.938,
    "cirrhosis": 0.745,
    "letter": 0.69,
    "cube_nm_1000": 0.55,
    "cube_nm_10000": 0.60,
    "thyroid": -31.6,
    "heart": -308,
    "twenty_pixels": 0.728,
    "phmrc": 0.375,
}


def problem_table(problem: str, cells: list[Cell], methods: list[str]) -> pl.DataFrame:
    """A row for each method and for the saved one. A cost is a negative score."""
    found = {name: [standing(cell, name) for cell in cells] for name in (*methods, SAVED)}
    scores = {name: np.mean([s.shares.mean() for s in own]) for name, own in found.items()}
    ranks = dict(zip(methods, rankdata([-scores[name] for name in methods]), strict=True))
    # The saved policy takes the place of `refined`, since users get one or the other.
    others = [-scores[name] for name in methods if name != "refined"]
    ranks[SAVED] = rankdata([-scores[SAVED], *others])[0]
    rows = []
    for name, own in found.items():
        lead = gap(cells, own, found[STOPPED_LIST])
        rows.append(
            {
                "problem": problem,
                "seeds": len(cells),
                "method": name,
                "score": scores[name],
                "minus_stopped_list": lead.value,
                "low": lead.low,
                "high": lead.high,
                "rank": float(ranks[name]),
                "cpu_seconds": np.mean([s.cpu_seconds for s in own]),
                "clearly_ahead_of_saved": gap(cells, own, found[SAVED]).low > 0,
                "ahead_as_it_runs": gap(cells, own, found[SAVED], "operating").low > 0,
                "saved_in_seeds": sum(s.method == name for s in found[SAVED]),
            }
        )
    return pl.DataFrame(rows)


def _figure(value: float, priced: bool, sign: str = "") -> str:
    return f"{value:{sign}.1f}" if priced else f"{value:{sign}.4f}"


def print_scores(table: pl.DataFrame) -> None:
    rows = []
    for (problem,), own in table.group_by("problem", maintain_order=True):
        rows.append([problem, *(_figure(abs(score), score < 0) for score in own["score"])])
    by_method = table.group_by("method", maintain_order=True).agg(
        pl.mean("rank"), pl.median("cpu_seconds")
    )
    rows.append(["Mean rank", *(f"{rank:.1f}" for rank in by_method["rank"])])
    rows.append(["Median CPU-s", *(f"{seconds:.0f}" for seconds in by_method["cpu_seconds"])])
    print_table("Scores; with penalties, price plus penalty", ["", *by_method["method"]], rows)


def print_leads(table: pl.DataFrame) -> None:
    rows = []
    for (problem,), own in table.group_by("problem", maintain_order=True):
        by_name = {row["method"]: row for row in own.iter_rows(named=True)}
        refined, saved = by_name["refined"], by_name[SAVED]["score"]
        lead, low, high = (
            _figure(refined[key], saved < 0, "+") for key in ("minus_stopped_list", "low", "high")
        )
        kept = [
            f"{n} {row['saved_in_seeds']}" for n, row in by_name.items() if row["saved_in_seeds"]
        ]
        ahead = (
            ", ".join(own.filter(column)["method"])
            for column in ("clearly_ahead_of_saved", "ahead_as_it_runs")
        )
        target = TARGETS.get(str(problem))
        met = [verdict(score >= target) for score in (refined["score"], saved)] if target else []
        aim = f"{abs(target)}: {', '.join(met)}" if target else ""
        rows.append([problem, f"{lead} ({low} to {high})", ", ".join(kept), *ahead, aim])
    header = [
        "",
        "refined − stopped_list",
        "saved",
        "clearly ahead of it",
        "and at its operating point",
        "target: refined, saved",
    ]
    print_table("Paired 95% intervals; a gain is positive", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("data/broad"))
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--rivals", nargs="*", choices=RIVALS, default=RIVALS)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    methods = [*arguments.rivals, *DEFAULT_METHODS]
    table = pl.concat(
        problem_table(name, PROBLEMS[name].cells(arguments.work, arguments.seeds), methods)
        for name in arguments.problems
    )
    table.write_csv(arguments.work / "broad.csv", float_precision=4)
    print_scores(table)
    print_leads(table)


if __name__ == "__main__":
    main()
