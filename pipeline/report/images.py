"""The report's picture of an image policy. It shows means over a class, and no single image."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from afa.core.dataset import Dataset
from afa.core.layouts import layout_of
from afa.core.privacy import FEWEST_SHOWN
from afa.metrics.intervals import count_groups
from afa.selectors.rankings import Rankings
from pipeline.report.plots import shorten

MOST_CLASSES = 20
CLASSES_PER_ROW = 10
ROWS: dict[str, dict[str, Any]] = {  # each one's title and colouring
    "Mean image": {},
    "Attribution": {"cmap": "magma", "vmin": 0},
    "Bought": {"cmap": "Blues", "vmin": 0, "vmax": 1},
}

# The image [height, width, 3], from 0 to 1; and of each patch [rows, columns], its attribution and
# the share of the images in which it was bought.
Means = tuple[np.ndarray, np.ndarray, np.ndarray]


def image_figures(cell_folder: Path, method: str) -> list[tuple[str, Figure]]:
    classes = _class_means(cell_folder, method)
    caption = (
        f"For {len(classes)} classes: the mean test image; the mean size of each patch's "
        "attribution to the true class, which stages 1 and 2 learn from (brighter is larger); and "
        f"the share of the images in which {method} bought a patch, at the full budget."
    )
    return [(caption, _figure(classes))] if classes else []


def _class_means(cell_folder: Path, method: str) -> dict[str, Means]:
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
    found = {}
    for label, name in enumerate(schema.classes[:MOST_CLASSES]):
        cases = dataset.test[dataset.test.labels == label]
        if count_groups(cases.groups, len(cases)) < FEWEST_SHOWN:
            continue
        image = layout.unflatten(cases.values.mean(axis=0))[0] / 255 * np.ones(3)
        attribution = rankings.importance[np.isin(rankings.ids, cases.ids)].mean(axis=0)
        counts = np.bincount(purchases.filter(label=label)["patch"], minlength=layout.patches)
        bought = counts.reshape(layout.grid) / len(cases)
        found[str(name)] = image, attribution.reshape(layout.grid), bought
    return found


def _figure(classes: dict[str, Means]) -> Figure:
    blocks = math.ceil(len(classes) / CLASSES_PER_ROW)
    columns = math.ceil(len(classes) / blocks)
    side = min(1.8, 9 / columns)  # of a panel, in inches
    figure = Figure(figsize=(10, blocks * (0.4 + 3 * side)), layout="constrained")
    grid = figure.add_gridspec(3 * blocks, columns)
    for place, (name, means) in enumerate(classes.items()):
        block, column = divmod(place, columns)
        for row, (title, colouring) in enumerate(ROWS.items()):
            axes = figure.add_subplot(grid[3 * block + row, column], xticks=[], yticks=[])
            picture = axes.imshow(means[row], interpolation="nearest", **colouring)
            axes.set_frame_on(False)
            axes.set_title(shorten(name, round(12 * side)) if row == 0 else "", size="medium")
            axes.set_ylabel(title if column == 0 else "")
    figure.colorbar(picture, ax=figure.axes, format=PercentFormatter(1)).outline.set_visible(False)
    return figure
