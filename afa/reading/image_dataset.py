"""From a preset, an npz file or a folder of images to a data set whose pixels stay on disk."""

import logging
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import numpy as np

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.image_layout import ImageLayout, layout_of
from afa.core.prices import Feature
from afa.core.schema import Label, Schema
from afa.reading.images import folders, npz
from afa.reading.images.collection import Collection, Images
from afa.reading.images.copies import copy_warnings
from afa.reading.images.files import decode, loss_warnings, read_header
from afa.reading.images.resizing import choose_layout, fit_image
from afa.reading.images.symmetry import detect_views
from afa.reading.presets.image_libraries import read_preset
from afa.reading.presets.images import IMAGE_PRESETS
from afa.reading.spec import DatasetSpec
from afa.reading.tables.budget import settle_budget
from afa.reading.tables.limits import MAX_CLASSES
from afa.reading.tables.penalty_file import read_penalties
from afa.reading.tables.splitting import TEST, VALIDATION, split_by_class, split_with_official_test

logger = logging.getLogger(__name__)

TABLE_ONLY = ("label", "prices", "ignore", "group", "columns", "rounds")
VIEWS_IN_WORDS = {1: "as they are", 2: "also mirrored", 8: "also mirrored and turned"}


def load_images(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user. Paths start at `root`; pixels are mapped from `scratch`."""
    if given := [key for key in TABLE_ONLY if getattr(spec, key)]:
        raise InputError(
            f"{spec.data or spec.preset} holds images, and `{given[0]}` is for tables: remove it. "
            "Images bring their own labels, and each patch costs 1."
        )
    patch, size = spec.patch, spec.size
    views: int | None = spec.views
    if spec.preset:
        preset, collection = IMAGE_PRESETS[spec.preset], read_preset(spec.preset, scratch)
        patch, size = patch or (None if size else preset.patch), size or preset.size
        views = views or preset.views
    else:
        path = root / Path(str(spec.data)).expanduser()
        collection = folders.read_folder(path) if path.is_dir() else npz.read_npz(path)

    parts, splits = _split(collection, seed)
    classes, labels = _classes(collection, parts, splits)
    shapes = np.concatenate([part.shapes for part in parts])
    layout = choose_layout(collection.name, shapes[splits == 0], patch, size)
    if views == 8 and layout.height != layout.width:
        raise InputError(f"{collection.name}: only square images can be turned. Set `views` to 2.")
    names = (f"r{row}c{column}" for row, column in product(*map(range, layout.grid)))
    features = tuple(Feature(name, (name,)) for name in names)
    budget = settle_budget(spec.budget, features, priced=False)
    penalties = None
    if spec.penalties:
        penalties = read_penalties(root / Path(spec.penalties).expanduser(), classes)

    train, validation, test = (
        Cases(np.flatnonzero(splits == split), values, labels[splits == split])
        for split, values in enumerate(_store(parts, splits, layout, scratch))
    )
    layout = replace(layout, views=views or detect_views(layout, train))
    schema = Schema("class", classes, features, budget, penalties=penalties, image=layout)
    dataset = Dataset(schema, train, validation, test)
    warnings = [warning for part in parts for warning in part.warnings]
    if not spec.preset:
        warnings += copy_warnings(dataset, parts)
    return dataset, [*_describe(dataset, shapes), *collection.notes, *warnings]


def encode_images(schema: Schema, path: Path) -> tuple[list[str], np.ndarray]:
    """The names and pixels [images, width] of an image file, a folder of them or an npz file."""
    layout, path = layout_of(schema), path.expanduser()
    if path.suffix.lower() == ".npz":
        keys = npz.array_names(path)
        usable = keys if len(keys) == 1 else [k for k in ("images", "test_images") if k in keys]
        if not usable:
            raise InputError(f"{path} must hold one array, or one named images or test_images.")
        values = np.stack([fit_image(x, layout) for x in npz.stream_images(path, usable[0])])
        return [f"{usable[0]}[{row}]" for row in range(len(values))], values
    folder, files = (path, folders.list_files(path)[0]) if path.is_dir() else (path.parent, [path])
    if not files:
        raise InputError(f"{path} holds no {', '.join(sorted(folders.SUFFIXES))} files.")
    values = np.empty((len(files), layout.size), dtype=np.uint8)
    for row, file in enumerate(files):
        values[row] = fit_image(decode(file), layout)
    for warning in loss_warnings(files, map(read_header, files)):
        logger.warning(warning)
    return [file.relative_to(folder).as_posix() for file in files], values


def _split(collection: Collection, seed: int) -> tuple[list[Images], np.ndarray]:
    """The source's parts, and each of their images' split. A lone held-out part is the test."""
    train = collection.train
    held_out = [part for part in (collection.validation, collection.test) if part]
    sizes = [len(part.labels) for part in (train, *held_out)]
    if len(held_out) == 2:
        splits = np.repeat(np.arange(len(SPLITS)), sizes)
    elif held_out:
        splits = split_with_official_test(train.labels, sizes[1], seed)
    else:
        splits = split_by_class(train.labels, seed)
    return [train, *held_out], splits


def _classes(
    collection: Collection, parts: list[Images], splits: np.ndarray
) -> tuple[tuple[Label, ...], np.ndarray]:
    found, labels = np.unique(np.concatenate([p.labels for p in parts]), return_inverse=True)
    names = collection.class_names
    classes = tuple(names[label] if names else label for label in found.tolist())
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{collection.name} must have 2 to {MAX_CLASSES} classes, but has {len(classes):,}, "
            f"starting with {classes[0]!r}. A class is a label, or a folder of images."
        )
    if len(unseen := np.setdiff1d(labels, labels[splits == 0])):
        raise InputError(
            f"{collection.name}: the class {classes[unseen[0]]!r} has no training images. "
            "Add some, or spell it alike in every split."
        )
    for split in (VALIDATION, TEST):
        if len(np.unique(labels[splits == split])) < 2:
            raise InputError(
                f"{collection.name} leaves fewer than two classes for its {SPLITS[split]} split. "
                "Give each class at least five images."
            )
    return classes, labels


def _store(
    parts: list[Images], splits: np.ndarray, layout: ImageLayout, scratch: Path
) -> list[np.ndarray]:
    """Each split's pixels [images, size], mapped from a nameless file that vanishes with them."""
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in SPLITS]
        images = chain.from_iterable(part.read() for part in parts)
        for pixels, split in zip(images, splits, strict=True):
            files[split].write(fit_image(pixels, layout).tobytes())
        for file in files:
            file.flush()
        return [np.memmap(file, np.uint8, "r").reshape(-1, layout.size) for file in files]


def _describe(dataset: Dataset, shapes: np.ndarray) -> list[str]:
    layout = layout_of(dataset.schema)
    notes = [
        f"{len(dataset.train):,} training, {len(dataset.validation):,} validation and "
        f"{len(dataset.test):,} test images in {len(dataset.schema.classes)} classes.",
        f"{'Greyscale' if layout.channels == 1 else 'Colour'}, {layout.height} × {layout.width} "
        f"px, in {layout.grid[0]} × {layout.grid[1]} patches of {layout.patch} px.",
        f"Training sees the images {VIEWS_IN_WORDS[layout.views]} (views: {layout.views}).",
    ]
    if resized := int((shapes[:, :2] != (layout.height, layout.width)).any(axis=1).sum()):
        notes.append(f"Resized {resized:,} images, patch by patch.")
    return notes
