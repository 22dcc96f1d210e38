"""The two stages of Guney et al. on their five tables, with their split and their training rows.

python -m benchmarks.tables [--parts stages rankers] [--work DIR]

It shares the work folder of `benchmarks.broad`.
"""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cells import DEFAULTS, print_table, run_parts, verdict
from benchmarks.problems import PAPER, PROBLEMS

STAGE2_TARGETS = (0.955, 0.68, 0.645, 0.91, 0.81)
USUAL = DEFAULTS.stage1.tables
LONGER = {"epochs": round(1.25 * USUAL.epochs), "max_updates": round(1.25 * USUAL.max_updates)}
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {  # a method, and its settings
    "stage1": ("stage1", {}),
    "stage1_longer": ("stage1", {"stage1": {"tables": LONGER}}),
    "stage2": ("stage2", {}),
    "stage2_random": ("stage2", {"rank": {"tables": "random"}}),
    "stage2_sampling_shap": ("stage2", {"rank": {"tables": "sampling_shap"}}),
}


def scores(work: Path, seed: int, variant: str) -> list[float]:
    name, overrides = VARIANTS[variant]
    cells = (PROBLEMS[problem].cell(work, seed).changed(overrides) for problem in PAPER)
    return [float(cell.shares(variant, partial(cell.result, name)).mean()) for cell in cells]


def score_rows(work: Path, seed: int, *variants: str) -> list[list[str]]:
    return [[name, *(f"{score:.4f}" for score in scores(work, seed, name))] for name in variants]


def stages(work: Path, seeds: list[int]) -> None:
    rows = score_rows(work, seeds[0], "stage1_longer", "stage1", "stage2")
    pairs = zip(scores(work, seeds[0], "stage2"), STAGE2_TARGETS, strict=True)
    rows.append(["target", *(f"{target} {verdict(score >= target)}" for score, target in pairs)])
    print_table("The two stages", ["", *PAPER], rows)


def rankers(work: Path, seeds: list[int]) -> None:
    rows = score_rows(work, seeds[0], "stage2_random", "stage2", "stage2_sampling_shap")
    print_table("Stage 2 on other rankings", ["", *PAPER], rows)


if __name__ == "__main__":
    run_parts(__doc__, [stages, rankers])
