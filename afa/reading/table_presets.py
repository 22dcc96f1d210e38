"""Turning a table preset's files into a data set."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from afa.core.dataset import SPLITS, Dataset
from afa.core.errors import InputError
from afa.reading.files.frames import read_frame
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.presets.download import fetch
from afa.reading.presets.preset import RemoteFile, TablePreset
from afa.reading.spec import DatasetSpec
from afa.reading.splits.splitting import BY_POSITION, paper_split
from afa.reading.table_dataset import dataset_from_table


def load_table_preset(
    spec: DatasetSpec, seed: int, root: Path, cache: Path
) -> tuple[Dataset, list[str]]:
    name = str(spec.preset)
    preset = TABLE_PRESETS[name]
    if isinstance(preset.source, RemoteFile):
        files = [file for file in (preset.source, preset.test_file) if file is not None]
        frames = _read_published([fetch(name, file, cache) for file in files], preset)
    else:
        frames = [preset.source()]
    frame = pl.concat(frames)

    own_prices = pl.DataFrame(
        list(preset.prices), schema=["column", "price", "group", "group_fee"], orient="row"
    )
    options = spec.table_options(root)
    if spec.prices is None:  # the preset's budget counts features, and is not for a user's prices
        options["prices"] = own_prices if preset.prices else None
        options["budget"] = spec.budget or preset.budget
    options["columns"] = {**preset.kinds, **spec.columns}
    options["positive"] = preset.positive if spec.positive is None else spec.positive
    options["task"] = spec.task or ("classification" if preset.class_counts else "regression")
    dataset, notes = dataset_from_table(
        replace(read_frame(frame, name), typed=False),
        preset.label,
        seed=seed,
        splits=paper_split(len(frame), seed) if preset.paper_split else None,
        test_rows=len(frames[1]) if preset.test_file else 0,
        public=True,
        **options,
    )
    added = []
    if preset.fill_with_medians:
        dataset = _fill_with_medians(dataset)
        added.append("As in the paper, missing values are filled with the training rows' medians.")
    if caveat := _caveat(dataset, preset):
        added.append(f"Warning: {caveat}")

    def amended(notes: Iterable[str]) -> list[str]:
        return [note for note in (*notes, *added) if note != BY_POSITION]  # its rows never change

    schema = replace(dataset.schema, caveat=caveat)
    return replace(dataset, schema=schema, notes=tuple(amended(dataset.notes))), amended(notes)


def _caveat(dataset: Dataset, preset: TablePreset) -> str | None:
    if caveat := preset.caveat([column.name for column in dataset.schema.columns]):
        return caveat
    groups = dataset.test.groups
    if groups is None or not (copies := np.isin(groups, dataset.development.groups).sum()):
        return None
    return (
        f"This data set keeps its published split, in which {copies:,} of {len(groups):,} test "
        "rows are copies of rows to learn from, so scores are somewhat too good."
    )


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
