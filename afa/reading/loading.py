"""From an entry of `datasets:` to a data set."""

from pathlib import Path

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.spec import DatasetSpec
from afa.reading.table_presets import load_table_preset
from afa.reading.tables.building import dataset_from_table, warnings_last
from afa.reading.tables.positive_class import with_positive_class
from afa.reading.tables.rounds import with_round_limit


def load_dataset(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user. Paths start at `root`; downloads are kept in `scratch`."""
    dataset, notes = _load(spec, seed, root, scratch)
    dataset = with_positive_class(dataset, spec.positive, spec.sensitivity, notes)
    dataset = with_round_limit(dataset, spec.rounds, notes)
    return dataset, warnings_last(notes)


def _load(spec: DatasetSpec, seed: int, root: Path, scratch: Path) -> tuple[Dataset, list[str]]:
    data, prices, penalties = (
        None if path is None else root / Path(path).expanduser()
        for path in (spec.data, spec.prices, spec.penalties)
    )
    if data is not None and not data.exists():
        raise InputError(f"{data}: there is no such file or folder.")
    if _holds_images(spec.preset, data):
        if spec.missing:
            raise InputError(f"{data or spec.preset} holds images, and `missing` is for tables.")
        if spec.task == "regression" or spec.error_price or spec.width:
            raise InputError(f"{data or spec.preset} holds images, and regression is for tables.")
        from afa.reading.image_dataset import load_images

        return load_images(spec, seed, root, scratch)
    for key in ("patch", "size", "views"):
        if getattr(spec, key) is not None:
            raise InputError(
                f"{data or spec.preset} is a table, and `{key}` is for images: remove it."
            )
    if data is None:
        return load_table_preset(spec, seed, scratch, prices, penalties)
    if spec.label is None:
        raise InputError(f"{data}: name the column to predict, with --label or `label`.")
    return dataset_from_table(
        data,
        spec.label,
        prices=prices,
        penalties=penalties,
        budget=spec.budget,
        ignore=spec.ignore,
        group=spec.group,
        columns=spec.columns,
        missing=spec.missing,
        task=spec.task,
        error_price=spec.error_price,
        width=spec.width,
        seed=seed,
    )


def _holds_images(preset: str | None, data: Path | None) -> bool:
    if data is None:
        return preset not in TABLE_PRESETS
    return data.is_dir() or data.suffix.lower() == ".npz"
