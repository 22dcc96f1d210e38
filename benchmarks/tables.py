"""The five tables of Guney et al.: scores, ablations, rivals and CPU time.

python -m benchmarks.tables [--parts stages rankers ...] [--seeds 0 1] [--work DIR]
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path

import numpy as np

from afa.core.method import Method
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import winner
from afa.reading.spec import DatasetSpec
from benchmarks.cells import Cell, print_table, run_parts, verdict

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


def _mixed(policy_of: str, predictor_of: str, cell: Cell) -> Method:
    predictor = METHODS[predictor_of](cell).predictor
    return replace(METHODS[policy_of](cell), predictor=predictor)


def _with_shared_predictor(name: str, cell: Cell) -> Method:
    return replace(METHODS[name](cell), predictor=cell.classifier().backbone)


METHODS: dict[str, Callable[[Cell], Method]] = {
    "stage1": Cell.stage1,
    "stage1_longer": partial(Cell.stage1, stretch=1.25),
    "stage2": Cell.stage2,
    "stage2_sampling_shap": partial(Cell.stage2, ranker="sampling_shap"),
    "stage2_random": partial(Cell.stage2, ranker="random"),
    "fixed_list": Cell.fixed_list,
    "refined": Cell.refined,
    "gdfs": partial(Cell.rival, name="gdfs"),
    "dime": partial(Cell.rival, name="dime"),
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
    return [score_row(grid, "refined"), target, gap_row(grid, "refined", "fixed_list")]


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
    steps = ["classifier", "rank-tree_shap", "sequences-tree_shap"]
    steps += ["stage1-tree_shap-1.0", "stage2-tree_shap"]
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
    """The method that validation cases choose, against the fixed list, on every table preset."""
    rows = []
    for preset, cells in grid_of(work, [*TABLES, *OTHER_PRESETS], seeds[:1]).items():
        methods = cells[0].default_methods()
        scores = {n: cells[0].shares(n, partial(methods.get, n), "validation") for n in methods}
        name = winner({name: -by_case.mean() for name, by_case in scores.items()})
        own, fixed = (cells[0].shares(n, partial(methods.get, n)) for n in (name, "fixed_list"))
        gap = estimate(own - fixed)
        rows.append(
            [preset, f"`{name}`", f"{own.mean():.4f}", interval(gap), verdict(gap.high >= 0)]
        )
    print_table("chosen", ["", "method", "score", "− `fixed_list`", "not worse"], rows)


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
