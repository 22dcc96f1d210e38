"""The five tables of Guney et al.: scores, ablations, rivals and CPU time.

python -m benchmarks.tables [--parts stages rankers ...] [--seeds 0 1] [--work DIR]
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from afa.core.method import Method
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.headline import headline
from afa.reading.spec import DatasetSpec
from benchmarks.cells import DEFAULTS, Cell, print_table, run_parts, verdict

TABLES = {
    "spambase": "Spambase",
    "metabric": "METABRIC",
    "cirrhosis": "CPS",
    "actg175": "CTGS",
    "ckd": "CKD",
}
OTHER_PRESETS = ("breast_cancer", "heart", "thyroid", "mushroom", "nursery", "votes")
STAGE2_TARGETS = (0.955, 0.68, 0.645, 0.91, 0.81)
REFINED_TARGETS = (0.968, 0.72, 0.733, 0.937, 0.825)
GDFS_AUTHORS = (0.9559, 0.7145, 0.6609, 0.9126, 0.8341)
Grid = dict[str, list[Cell]]  # by table, then seed


def _trained(name: str, overrides: dict[str, Any], cell: Cell) -> Method:
    return cell.changed(overrides).result(name)


def _mixed(selector_of: str, predictor_of: str, cell: Cell) -> Method:
    return replace(cell.result(selector_of), predictor=cell.result(predictor_of).predictor)


def _with_shared_predictor(name: str, cell: Cell) -> Method:
    return replace(cell.result(name), predictor=cell.result("classifier").backbone)


USUAL = DEFAULTS.stage1.tables
LONGER = {"epochs": round(1.25 * USUAL.epochs), "max_updates": round(1.25 * USUAL.max_updates)}
METHODS: dict[str, Callable[[Cell], Method]] = {
    **{
        name: partial(_trained, name, {})
        for name in ("stage1", "stage2", "fixed_list", "refined", "gdfs", "dime")
    },
    "stage1_longer": partial(_trained, "stage1", {"stage1": {"tables": LONGER}}),
    "stage2_sampling_shap": partial(_trained, "stage2", {"rank": {"tables": "sampling_shap"}}),
    "stage2_random": partial(_trained, "stage2", {"rank": {"tables": "random"}}),
    "stopped_list": lambda cell: cell.choice.methods["stopped_list"],
    "stage2_with_refined_predictor": partial(_mixed, "stage2", "refined"),
    "fixed_list_with_refined_predictor": partial(_mixed, "fixed_list", "refined"),
}
COMPARED = ("fixed_list", "stage2", "gdfs", "dime", "refined")
METHODS |= {f"{name}_shared": partial(_with_shared_predictor, name) for name in COMPARED}


def shares(cells: list[Cell], name: str) -> list[np.ndarray]:
    return [cell.shares(name, partial(METHODS[name], cell)) for cell in cells]


def score_row(grid: Grid, name: str, seeds: slice = slice(None)) -> list[str]:
    row = [f"`{name}`"]
    for cells in grid.values():
        scores = [by_case.mean() for by_case in shares(cells[seeds], name)]
        spread = f" ± {np.std(scores, ddof=1):.3f}" if len(scores) > 1 else ""
        row.append(f"{np.mean(scores):.4f}{spread}")
    return row


def target_row(grid: Grid, name: str, targets: tuple[float, ...], seeds: slice) -> list[str]:
    reached = (np.mean([s.mean() for s in shares(c[seeds], name)]) for c in grid.values())
    pairs = zip(reached, targets, strict=True)
    return ["target", *(f"{target} {verdict(score >= target)}" for score, target in pairs)]


def interval(gap: Estimate) -> str:
    return f"{gap.mean:+.4f} [{gap.low:+.4f}, {gap.high:+.4f}]"


def gap_row(grid: Grid, name: str, rival: str) -> list[str]:
    """Paired over cases. Seeds share cases, so each case's differences are summed first."""
    row = [f"`{name}` − `{rival}`"]
    for cells in grid.values():
        ids = np.concatenate([cell.dataset.test.ids for cell in cells])
        gaps = np.concatenate(shares(cells, name)) - np.concatenate(shares(cells, rival))
        _, which, counts = np.unique(ids, return_inverse=True, return_counts=True)
        gap = estimate(gaps.mean() + np.bincount(which, gaps - gaps.mean()) / counts.mean())
        row.append(interval(gap))
    return row


def stages(grid: Grid) -> list[list[str]]:
    return [score_row(grid, n) for n in ("stage1_longer", "stage1", "stage2", "fixed_list")]


def first_seed(grid: Grid) -> list[list[str]]:
    names = ("fixed_list", "stage1", "stage2_random", "stage2_sampling_shap", "stage2")
    rows = [score_row(grid, name, slice(1)) for name in names]
    return [*rows, target_row(grid, "stage2", STAGE2_TARGETS, slice(1))]


def refined(grid: Grid) -> list[list[str]]:
    target = target_row(grid, "refined", REFINED_TARGETS, slice(None))
    rows = [
        score_row(grid, name)
        for name in ("stage1", "stage2", "fixed_list", "stopped_list", "refined")
    ]
    return [*rows, target, *(gap_row(grid, "refined", n) for n in ("fixed_list", "stopped_list"))]


def gdfs_authors(grid: Grid) -> list[list[str]]:
    ours = [estimate(shares(cells[:1], "gdfs")[0]) for cells in grid.values()]
    pairs = zip(ours, GDFS_AUTHORS, strict=True)
    return [
        ["`gdfs`, first seed", *map(interval, ours)],
        ["its authors' code", *(f"{theirs} {verdict(o.high >= theirs)}" for o, theirs in pairs)],
    ]


def rivals(grid: Grid) -> list[list[str]]:
    rows = [score_row(grid, name) for name in COMPARED]
    rows += [gap_row(grid, "refined", name) for name in ("gdfs", "dime")]
    return rows + [score_row(grid, f"{name}_shared") for name in COMPARED]


def ablation(grid: Grid) -> list[list[str]]:
    names = ("stage2", "stage2_with_refined_predictor", "fixed_list_with_refined_predictor")
    return [score_row(grid, name) for name in (*names, "refined")]


def spambase_time(work: Path, seeds: list[int]) -> None:
    cell = grid_of(work, ["spambase"], seeds[:1])["spambase"][0]
    scores = {name: shares([cell], name)[0].mean() for name in ("stage2", *COMPARED)}
    steps = ["classifier", "rankings", "sequences", "stage1", "stage2"]
    seconds = {name: cell.usage(name)["cpu_seconds"] for name in COMPARED if name != "stage2"}
    seconds["stage2"] = sum(cell.usage(step)["cpu_seconds"] for step in steps)
    seconds["refined"] += seconds["stage2"] + seconds["fixed_list"]
    limits = {"stage2": 90, "refined": min(249, seconds["gdfs"])}
    rows = [[f"`{name}`", f"{scores[name]:.4f}", f"{seconds[name]:.0f}", ""] for name in COMPARED]
    for name, limit in limits.items():
        rows[COMPARED.index(name)][-1] = f"≤ {limit:.0f} {verdict(seconds[name] <= limit)}"
    peak = cell.usage(steps[-1])["peak_gb"]
    title = f"Spambase, with all that a method needs first; {peak:.1f} GB at most up to stage 2"
    print_table(title, ["", "score", "CPU-seconds", "target"], rows)


def chosen(work: Path, seeds: list[int]) -> None:
    """The method that validation cases choose, and both verdicts, on every table preset."""
    rows = []
    for preset, (cell,) in grid_of(work, [*TABLES, *OTHER_PRESETS], seeds[:1]).items():
        choice, found = cell.choice, headline(cell.choice)[0]
        names = choice.chosen, choice.adaptive, "stopped_list", "fixed_list"
        own, adaptive, stopped, fixed = (
            cell.shares(n, partial(choice.methods.get, n)) for n in names
        )
        gap = estimate(own - fixed)
        row = [
            preset,
            f"`{choice.chosen}`",
            f"{own.mean():.4f}",
            interval(gap),
            verdict(gap.high >= 0),
        ]
        answers = [found.stopping.verdict, found.adapting.verdict]
        rows.append([*row, interval(estimate(adaptive - stopped)), *answers])
    header = ["", "saved", "score", "− `fixed_list`", "not worse", "adaptive − `stopped_list`"]
    print_table("chosen", [*header, "stopping", "adapting"], rows)


def grid_of(work: Path, presets: Iterable[str], seeds: list[int]) -> Grid:
    return {
        name: [Cell(work / name / f"seed-{s}", DatasetSpec(preset=name), s) for s in seeds]
        for name in presets
    }


def across_tables(rows: Callable[[Grid], list[list[str]]]) -> Callable[[Path, list[int]], None]:
    @wraps(rows)
    def part(work: Path, seeds: list[int]) -> None:
        print_table(rows.__name__, ["", *TABLES.values()], rows(grid_of(work, TABLES, seeds)))

    return part


if __name__ == "__main__":
    tables = (stages, first_seed, refined, gdfs_authors, rivals, ablation)
    run_parts(__doc__, [spambase_time, *map(across_tables, tables), chosen])
