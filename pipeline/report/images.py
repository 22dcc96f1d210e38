"""The report's pictures of an image policy: what it saw, what mattered, and where it looks."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from afa.core.dataset import Dataset
from afa.core.image_layout import ImageLayout, layout_of
from afa.methods.ranking.rankings import Rankings
from pipeline.report.colours import BLUE, COLOURS, INK
from pipeline.report.plots import shorten

EXAMPLES = 6
SNAPSHOTS = 6
MOST_CLASSES = 20
PANELS_PER_ROW = 5
FADED = 0.8  # how much of an unbought patch is hidden from the reader


@dataclass(frozen=True)
class Example:
    image: np.ndarray  # [height, width, 3], from 0 to 1
    label: int
    order: list[int]
    probabilities: np.ndarray  # [steps + 1, classes]
    importance: np.ndarray  # [patches]


def image_figures(cell_folder: Path, method: str) -> list[tuple[str, Figure]]:
    dataset = Dataset.load(cell_folder / "dataset")
    layout, classes = layout_of(dataset.schema), [str(name) for name in dataset.schema.classes]
    patch_of = {feature.name: patch for patch, feature in enumerate(dataset.schema.features)}
    traces = (
        pl.scan_parquet(cell_folder / "traces.parquet")
        .filter(pl.col("method") == method)
        .with_columns(patch=pl.col("feature").replace_strict(patch_of, default=None))
    )
    purchases = traces.select("case", "label", "patch").collect()
    examples = _examples(dataset, traces, Rankings.load(cell_folder / "rankings.parquet"))
    return [
        (
            f"The first test image of {len(examples)} classes, as {method} reveals it. Pale "
            "patches are unbought: the policy never saw them. The newest is outlined.",
            _steps_figure(layout, classes, examples),
        ),
        (
            "The same images, and the size of each patch's attribution to the true class; brighter "
            "is larger. Stages 1 and 2 learn from these rankings. Dots mark the bought patches.",
            _attribution_figure(layout, classes, examples),
        ),
        (
            f"Where {method} looks: the share of each class's test images in which it bought a "
            "patch."
            + (f" The first {MOST_CLASSES} classes." if len(classes) > MOST_CLASSES else ""),
            _gaze_figure(layout, classes, purchases),
        ),
    ]


def _examples(dataset: Dataset, traces: pl.LazyFrame, rankings: Rankings) -> list[Example]:
    firsts = traces.group_by("label").agg(pl.col("case").min()).sort("label").collect()
    examples = []
    for label, case in firsts.head(EXAMPLES).iter_rows():
        steps = traces.filter(pl.col("case") == case).sort("step").collect()
        pixels = layout_of(dataset.schema).unflatten(dataset.test.values[dataset.test.ids == case])
        example = Example(
            image=pixels[0] / 255 * np.ones(3),
            label=label,
            order=steps["patch"].drop_nulls().to_list(),
            probabilities=np.array(steps["probabilities"].to_list()),
            importance=rankings.importance[rankings.ids == case][0],
        )
        examples.append(example)
    return examples


def _steps_figure(layout: ImageLayout, classes: list[str], examples: list[Example]) -> Figure:
    longest = max(1, *(len(example.order) for example in examples))
    steps = np.unique(np.geomspace(1, longest, SNAPSHOTS).round().astype(int)).tolist()
    figure = Figure(figsize=(10, 0.6 + 1.1 * len(examples)), layout="constrained")
    panels = figure.subplots(
        len(examples), len(steps) + 1, squeeze=False, width_ratios=[1] * len(steps) + [2.4]
    )
    for (*pictures, curves), example in zip(panels, examples, strict=True):
        for axes, step in zip(pictures, steps, strict=True):
            _draw_revealed(axes, layout, example.image, example.order[:step])
        pictures[0].set_ylabel(shorten(classes[example.label], 14))
        _draw_beliefs(curves, classes, example)
        curves.set(xlim=(0, longest), xticks=[0, *steps])
    for axes, step in zip(panels[0], steps, strict=False):
        axes.set_title(f"{step} patch{'es' * (step > 1)}", size="medium")
    panels[0, -1].set_title("Class probabilities", size="medium")
    panels[-1, -1].set_xlabel("Patches bought")
    return figure


def _draw_revealed(axes: Axes, layout: ImageLayout, image: np.ndarray, order: list[int]) -> None:
    bought = np.isin(np.arange(layout.patches), order).repeat(layout.patch_size)
    seen = layout.unflatten(bought)[0]  # [height, width, channels]
    _draw(axes, layout, np.where(seen, image, image + FADED * (0.9 - image)))
    for patch in order[-1:]:
        corner = divmod(patch, layout.grid[1])[::-1]
        axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=COLOURS["fixed_list"]))


def _draw_beliefs(axes: Axes, classes: list[str], example: Example) -> None:
    peaks = example.probabilities.max(axis=0)
    rivals = [int(label) for label in np.argsort(-peaks) if label != example.label]
    axes.plot(example.probabilities[:, rivals[1:5]], color="#c5cbd2", linewidth=0.8)
    for label, colour, width in ((example.label, BLUE, 2), (rivals[0], INK, 1)):
        name = shorten(classes[label], 14) + " (true)" * (label == example.label)
        axes.plot(example.probabilities[:, label], color=colour, linewidth=width, label=f" {name}")
    axes.set(ylim=(-0.04, 1.04), yticks=[0, 1])
    axes.tick_params(labelsize=8)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=1)


def _attribution_figure(layout: ImageLayout, classes: list[str], examples: list[Example]) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    columns = figure.subplots(2, len(examples), squeeze=False).T
    for (above, below), example in zip(columns, examples, strict=True):
        _draw(above, layout, example.image)
        above.set_title(shorten(classes[example.label], 18), size="medium")
        _draw(below, layout, example.importance.reshape(layout.grid), cmap="magma", vmin=0)
        down, across = np.divmod(example.order, layout.grid[1])
        below.scatter(across + 0.5, down + 0.5, 10, "white", edgecolors=INK, linewidths=0.5)
    return figure


def _gaze_figure(layout: ImageLayout, classes: list[str], purchases: pl.DataFrame) -> Figure:
    labels = purchases["label"].unique().sort().head(MOST_CLASSES)
    rows = math.ceil(len(labels) / PANELS_PER_ROW)
    figure = Figure(figsize=(10, 0.2 + 1.9 * rows), layout="constrained")
    for place, label in enumerate(labels, start=1):
        own = purchases.filter(pl.col("label") == label)
        counts = np.bincount(own["patch"].drop_nulls(), minlength=layout.patches)
        shares = (counts / own["case"].n_unique()).reshape(layout.grid)
        axes = figure.add_subplot(rows, math.ceil(len(labels) / rows), place)
        _draw(axes, layout, shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_title(shorten(classes[label], 20), size="medium")
    bar = figure.colorbar(axes.images[0], ax=figure.axes, format=PercentFormatter(1))
    bar.outline.set_visible(False)
    return figure


def _draw(axes: Axes, layout: ImageLayout, picture: np.ndarray, **colouring: Any) -> None:
    """In units of patches, whether `picture` holds pixels or one value per patch."""
    rows, columns = layout.grid
    axes.imshow(picture, extent=(0, columns, rows, 0), interpolation="nearest", **colouring)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
