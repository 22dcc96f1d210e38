"""From a built-in table to a data set, as its published figures take it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from afa.core.dataset import SPLITS, Dataset
from afa.core.errors import InputError
from afa.reading.files.frames import read_frame
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.presets.download import fetch
from afa.reading.presets.preset import RemoteFile, TablePreset
from afa.reading.splits.splitting import paper_split
from afa.reading.table_dataset import dataset_from_table


def load_preset(
    name: str, keys: dict[str, Any], seed: int, cache: Path
) -> tuple[Dataset, list[str]]:
    """The user's `keys` are laid over the preset's own."""
    preset = TABLE_PRESETS[name]
    if isinstance(preset.source, RemoteFile):
        files = [file for file in (preset.source, preset.test_file) if file is not None]
        frames = _read_published([fetch(name, file, cache) for file in files], preset)
    else:
        frames = [preset.source()]
    frame = pl.concat(frames)

    own: dict[str, Any] = {
        "positive": preset.positive,
        "empty": "unavailable",  # as the figures that are published for these data sets take it
        "task": "classification" if preset.class_counts else "regression",
        # The preset's budget counts features, and is not for a user's prices.
        "budget": None if "prices" in keys else preset.budget,
    }
    if preset.prices:
        headings = ["column", "price", "group", "group_fee"]
        own["prices"] = pl.DataFrame(list(preset.prices), schema=headings, orient="row")
    own |= keys | {"columns": {**preset.kinds, **keys.get("columns", {})}}
    dataset, notes = dataset_from_table(
        replace(read_frame(frame, name), typed=False),
        preset.label,
        seed=seed,
        splits=paper_split(len(frame), seed) if preset.paper_split else None,
        test_rows=len(frames[1]) if preset.test_file else 0,
        public=True,
        **own,
    )
    added = []
    if preset.fill_with_medians:
        dataset = _fill_with_medians(dataset)
        added.append("As in the paper, missing values are filled with the training rows' medians.")
    if caveat := _caveat(dataset, preset):
        added.append(f"Warning: {caveat}")
    schema = replace(dataset.schema, caveat=caveat)
    return replace(dataset, schema=schema, notes=(*dataset.notes, *added)), notes + added


def _read_published(paths: list[Path], preset: TablePreset) -> list[pl.DataFrame]:
    different = InputError(
        f"{' or '.join(map(str, paths))} is damaged or is not the published file, which has "
        f"{preset.rows or sum(preset.class_counts.values()):,} usable rows. "
        "Delete it and get a new copy."
    )
    try:
        frames = [_read_file(path, preset) for path in paths]
        counts = Counter(pl.concat(frames)[preset.label].cast(pl.String))
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise different from error
    if counts.total() != preset.rows if preset.rows else counts != preset.class_counts:
        raise different
    return frames


def _read_file(path: Path, preset: TablePreset) -> pl.DataFrame:
    if preset.header is None:
        frame = pl.read_csv(
            path.read_bytes(), infer_schema=False, separator=preset.separator or ","
        )
    else:
        lines = path.read_text(encoding="utf-8").splitlines()
        rows = [line.split(preset.separator) for line in lines if line.strip()]
        frame = pl.DataFrame(dict(zip(preset.header, zip(*rows, strict=True), strict=True)))
    return preset.prepare(frame) if preset.prepare else frame


def _fill_with_medians(dataset: Dataset) -> Dataset:
    medians = np.nanmedian(dataset.train.values, axis=0)
    splits = (getattr(dataset, split) for split in SPLITS)
    train, validation, test = (
        replace(c, values=np.where(np.isnan(c.values), medians, c.values)) for c in splits
    )
    return replace(dataset, train=train, validation=validation, test=test)


def _caveat(dataset: Dataset, preset: TablePreset) -> str | None:
    if caveat := preset.caveat([column.name for column in dataset.schema.columns]):
        return caveat
    groups, learned = dataset.test.groups, dataset.development.groups
    if groups is None or learned is None or not (copies := np.isin(groups, learned).sum()):
        return None
    return (
        f"This data set keeps its published split, in which {copies:,} of {len(groups):,} test "
        "rows are copies of rows to learn from, so scores are somewhat too good."
    )
