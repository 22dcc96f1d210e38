"""The step `ingest`: from an entry of `datasets:` to a data set that is split three ways."""

from pathlib import Path

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.models.tables.filling import with_gaps_filled
from afa.reading.files.sources import is_table_folder
from afa.reading.preset_dataset import load_preset
from afa.reading.presets.catalog import IMAGE_PRESETS
from afa.reading.spec import DatasetSpec, TableKeys
from afa.reading.table_dataset import dataset_from_table


def load_dataset(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """`read_dataset`, with the results that nobody ordered filled in."""
    dataset, notes = read_dataset(spec, seed, root, scratch)
    return with_gaps_filled(dataset, seed), notes


def read_dataset(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user. Paths start at `root`; downloads are kept in `scratch`."""
    data = spec.path("data", root)
    if data is not None and not data.exists():
        raise InputError(f"{data}: there is no such file or folder.")
    if spec.preset in IMAGE_PRESETS or (data is not None and _holds_images(data)):
        from afa.reading.image_dataset import load_images  # tables need no image libraries

        return load_images(spec, seed, root, scratch)

    spec.refuse(("patch", "size", "views"), f"images, and {data or spec.preset} is a table.")
    keys = spec.model_dump(include=set(TableKeys.model_fields), exclude_defaults=True)
    files = "results", "prices", "penalties"
    keys |= {key: path for key in files if (path := spec.path(key, root))}
    if data is None:
        return load_preset(str(spec.preset), keys, seed, scratch)
    if spec.label is None:
        raise InputError(f"{data}: name the column to predict, with --label or `label`.")
    return dataset_from_table(data, spec.label, seed=seed, **keys)


def _holds_images(data: Path) -> bool:
    return (data.is_dir() and not is_table_folder(data)) or data.suffix.lower() == ".npz"
