"""From an entry of `datasets:` to a data set."""

from pathlib import Path

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.reading.files.sources import is_table_folder
from afa.reading.ordering_rules import with_round_limit
from afa.reading.penalties import with_positive_class
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.spec import IMAGE_KEYS, DatasetSpec
from afa.reading.table_dataset import dataset_from_table, warnings_last
from afa.reading.table_presets import load_table_preset


def load_dataset(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user. Paths start at `root`; downloads are kept in `scratch`."""
    data = None if spec.data is None else root / Path(spec.data).expanduser()
    if data is not None and not data.exists():
        raise InputError(f"{data}: there is no such file or folder.")
    if _holds_images(spec.preset, data):
        if spec.missing:
            raise InputError(f"{data or spec.preset} holds images, and `missing` is for tables.")
        if spec.task == "regression" or spec.error_price or spec.width:
            raise InputError(f"{data or spec.preset} holds images, and regression is for tables.")
        from afa.reading.image_dataset import load_images

        dataset, notes = load_images(spec, seed, root, scratch)
        dataset = with_positive_class(dataset, spec.positive, spec.sensitivity, notes)
        return with_round_limit(dataset, spec.rounds, notes), warnings_last(notes)
    for key in IMAGE_KEYS:
        if getattr(spec, key) is not None:
            raise InputError(
                f"{data or spec.preset} is a table, and `{key}` is for images: remove it."
            )
    if data is None:
        return load_table_preset(spec, seed, root, scratch)
    if spec.label is None:
        raise InputError(f"{data}: name the column to predict, with --label or `label`.")
    return dataset_from_table(data, spec.label, seed=seed, **spec.table_options(root))


def _holds_images(preset: str | None, data: Path | None) -> bool:
    if data is None:
        return preset not in TABLE_PRESETS
    return (data.is_dir() and not is_table_folder(data)) or data.suffix.lower() == ".npz"
