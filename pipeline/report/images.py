"""The report's picture of an image policy. It shows means over a class, and no single image."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from afa.core.dataset import Dataset
from afa.core.layouts import layout_of
from afa.selectors.rankings import Rankings
from pipeline.report.plots import shorten

FEWEST_IMAGES = 5  # in a mean, and of as many patients
MOST_CLASSES = 20
CLASSES_PER_ROW = 10
ROW_TITLES = ("Mean image", "Attribution", "Bought")


@dataclass(frozen=True)
class ClassMeans:
    name: str
    image: np.ndarray  # [height, width, 3], from 0 to 1
    attribution: np.ndarray  # [rows, columns] of patches
    bought: np.ndarray  # [rows, columns]: the share of the images


def image_figures(cell_folder: Path, method: str) -> list[tuple[str, Figure]]:
    classes = _class_means(cell_folder, method)
    caption = (
        f"For {len(classes)} classes: the mean test image; the mean size of each patch's "
        "attribution to the true class, which stages 1 and 2 learn from (brighter is larger); and "
        f"the share of the images in which {method} bought a patch, at the full budget."
    )
    return [(caption, _figure(classes))] if classes else []


def _class_means(cell_folder: Path, method: str) -> list[ClassMeans]:
    dataset = Dataset.load(cell_folder / "dataset")
    schema, layout = dataset.schema, layout_of(dataset.schema)
    rankings = Rankings.load(cell_folder / "rankings.parquet")
    patch_of = {feature.name: patch for patch, feature in enumerate(schema.features)}
    purchases = (
        pl.scan_parquet(cell_folder / "traces.parquet")
        .filter(pl.col("method") == method, pl.col("feature").is_not_null())
        .select("label", patch=pl.col("feature").replace_strict(patch_of))
        .collect()
    )
    found = []
    for label, name in enumerate(schema.classes[:MOST_CLASSES]):
        cases = dataset.test[dataset.test.labels == label]
        if len(np.unique(cases.ids if cases.groups is None else cases.groups)) < FEWEST_IMAGES:
            continue
        image = layout.unflatten(cases.values.mean(axis=0))[0] / 255 * np.ones(3)
        attribution = rankings.importance[np.isin(rankings.ids, cases.ids)].mean(axis=0)
        counts = np.bincount(purchases.filter(label=label)["patch"], minlength=layout.patches)
        bought = counts.reshape(layout.grid) / len(cases)
        found.append(ClassMeans(str(name), image, attribution.reshape(layout.grid), bought))
    return found


def _figure(classes: list[ClassMeans]) -> Figure:
    blocks = math.ceil(len(classes) / CLASSES_PER_ROW)
    columns = math.ceil(len(classes) / blocks)
    side = min(1.8, 9 / columns)  # of a panel, in inches
    figure = Figure(figsize=(10, blocks * (0.4 + 3 * side)), layout="constrained")
    grid = figure.add_gridspec(3 * blocks, columns)
    for place, means in enumerate(classes):
        block, column = divmod(place, columns)
        panels = [figure.add_subplot(grid[3 * block + row, column]) for row in range(3)]
        _draw(panels[0], means.image)
        _draw(panels[1], means.attribution, cmap="magma", vmin=0)
        _draw(panels[2], means.bought, cmap="Blues", vmin=0, vmax=1)
        panels[0].set_title(shorten(means.name, round(12 * side)), size="medium")
        if column == 0:
            for axes, title in zip(panels, ROW_TITLES, strict=True):
                axes.set_ylabel(title)
    bar = figure.colorbar(panels[2].images[0], ax=figure.axes, format=PercentFormatter(1))
    bar.outline.set_visible(False)
    return figure


def _draw(axes: Axes, picture: np.ndarray, **colouring: Any) -> None:
    axes.imshow(picture, interpolation="nearest", **colouring)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
