"""The paper's method, for the report and MLflow: the poster's table, and plots of the rankings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from afa.graph import ABLATION
from afa.metrics.rankings import RankingSummary, Walk
from afa.reading.spec import DatasetSpec
from pipeline.report.colours import BLUE, COLOURS, GREY, ORANGE
from pipeline.report.plots import HALF_PAGE, shorten
from pipeline.workspace.cell import Cell

ROWS = ("stage1", "stage1_long", "stage2", "stage2_random", "stage2_global")
# Guney et al.'s poster: the first three rows, each with its ±.
PUBLISHED = {
    "spambase": ((0.951, 0.0002), (0.952, 0.001), (0.955, 0.0001)),
    "metabric": ((0.6248, 0.0139), (0.6252, 0.0127), (0.6983, 0.0041)),
    "cirrhosis": ((0.6721, 0.0015), (0.6723, 0.0048), (0.6745, 0.0013)),
    "actg175": ((0.916, 0.0004), (0.916, 0.0002), (0.916, 0.0001)),
    "ckd": ((0.825, 0.008), (0.822, 0.01), (0.836, 0.07)),
    "cifar10": ((0.7576, 0.0019), (0.7596, 0.0016), (0.7844, 0.0015)),
    "cifar100": ((0.4605, 0.0025), (0.4591, 0.0036), (0.4699, 0.0015)),
    "bloodmnist": ((0.7925, 0.0015), (0.7983, 0.0019), (0.8387, 0.0105)),
    "imagenette": ((0.7376, 0.0042), (0.7395, 0.0025), (0.7896, 0.0012)),
}
MOST_STEPS, LONGEST_NAME = 8, 18


def poster_rows(cells: Sequence[Cell]) -> dict[str, dict[str, float]]:
    """Over the seeds of one data set, by method. There are none without `stage2.ablation`."""
    seeds = [cell.metrics()["methods"] for cell in cells]
    if not all(spec.name in seed for spec in ABLATION for seed in seeds):
        return {}
    spec = cells[0].params.datasets[cells[0].name]
    is_the_papers = spec.preset in PUBLISHED and spec == DatasetSpec(preset=spec.preset)
    published = dict(zip(ROWS, PUBLISHED[str(spec.preset)] if is_the_papers else (), strict=False))
    rows = {}
    for method in ROWS:
        row = _over_seeds("mean_score", [seed[method]["mean_score"] for seed in seeds])
        if method != "stage2":
            leads = [seed["stage2"]["mean_score"] - seed[method]["mean_score"] for seed in seeds]
            row |= _over_seeds("stage2_lead", leads) | {"seeds_behind": sum(x > 0 for x in leads)}
        rows[method] = row | dict(
            zip(("published", "published_sd"), published.get(method, ()), strict=False)
        )
    return rows


def _over_seeds(name: str, values: list[float]) -> dict[str, float]:
    return {name: fmean(values)} | ({f"{name}_sd": stdev(values)} if len(values) > 1 else {})


@dataclass(frozen=True)
class Paper:
    """One data set. Its first seed is shown in detail."""

    cells: Sequence[Cell]

    @cached_property
    def rows(self) -> dict[str, dict[str, float]]:
        return poster_rows(self.cells)

    @cached_property
    def summary(self) -> RankingSummary:
        return RankingSummary.load(self.cells[0].folder)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By name. Make them inside `report_style()`."""
        summary = self.summary
        found = {"by_class": _by_class(summary)} if summary.by_class else {}
        found["by_case"] = _by_case(summary)
        found |= {f"{name}_steps": _steps(name, w) for name, w in summary.walks.items() if w.bought}
        rates = summary.hit_rates
        return found | ({"hit_rate": _hit_rates(rates)} if any(rates.values()) else {})


def _plot(title: str, features: Sequence[str] = ()) -> tuple[Figure, Axes]:
    """With a line for each of `features`, from the top."""
    figure = Figure(figsize=HALF_PAGE, layout="constrained")
    axes = figure.subplots()
    figure.suptitle(title)
    if features:
        axes.set_yticks(range(len(features)), [shorten(name, LONGEST_NAME) for name in features])
        axes.set_ylim(len(features) - 0.5, -0.5)
    return figure, axes


def _rotation(labels: list[str]) -> int:
    return 90 * (len(labels) * (1 + max(map(len, labels))) > 28)


def _by_class(summary: RankingSummary) -> Figure:
    figure, axes = _plot("Rankings by class", summary.features)
    shares = np.transpose(list(summary.by_class.values()))
    mesh = axes.imshow(shares, "Blues", vmin=0, aspect="auto", interpolation="nearest")
    classes = [shorten(name, 12) for name in summary.by_class]
    axes.set_xticks(range(len(classes)), classes, rotation=_rotation(classes))
    bar = figure.colorbar(
        mesh, format=PercentFormatter(1, decimals=0), label="Share of the attribution"
    )
    bar.outline.set_visible(False)
    return figure


def _by_case(summary: RankingSummary) -> Figure:
    figure, axes = _plot("Rankings from case to case", summary.features)
    lines = range(len(summary.features))
    first, lower, median, upper, last = np.transpose(summary.places)
    axes.hlines(lines, first, last, GREY, linewidth=1)
    axes.hlines(lines, lower, upper, BLUE, linewidth=5, alpha=0.5)
    axes.plot(median, lines, "o", color=BLUE, markersize=5)
    axes.set_xlabel("Place in a ranking")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def _steps(stage: str, walk: Walk) -> Figure:
    bought, targets = walk.bought[:MOST_STEPS], walk.targets[:MOST_STEPS]
    names, steps = list(dict.fromkeys(bought + targets)), range(len(bought))
    figure, axes = _plot(f"Masks and targets of {stage}", names)
    masks = [[name in bought[:step] for step in steps] for name in names]
    axes.imshow(masks, "Blues", vmin=0, vmax=3, aspect="auto", interpolation="nearest")
    axes.plot(steps, [*map(names.index, bought)], "o", color=BLUE, markersize=6, label="bought")
    axes.plot(steps, [*map(names.index, targets)], "o", ms=13, mfc="none", c=ORANGE, label="target")
    left = [f"{money:,.6g}" for money in walk.remaining[:MOST_STEPS]]
    axes.set_xticks(steps, left, rotation=_rotation(left))
    axes.set_xlabel("Budget left at each step")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _hit_rates(rates: Mapping[str, Mapping[int, float]]) -> Figure:
    figure, axes = _plot("Purchases that were their target")
    for name, found in rates.items():
        axes.plot([*found], [*found.values()], "o-", ms=3, c=COLOURS.get(name, GREY), label=name)
    axes.set(xlabel="Step", ylabel="Hit rate", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
    figure.legend(loc="outside lower center", ncols=3, columnspacing=1)
    return figure
