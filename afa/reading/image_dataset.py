"""From a preset, an npz file or a folder of images to a data set whose pixels stay on disk."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import numpy as np

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.layouts import ImageLayout, layout_of
from afa.core.prices import Feature
from afa.core.schema import Label, Schema
from afa.reading.budgets import settle_budget, with_mean_budget
from afa.reading.cells.raw_table import MAX_CLASSES
from afa.reading.cells.spelling import listing
from afa.reading.images import related, sources
from afa.reading.images.pixels import (
    choose_layout,
    choose_range,
    detect_views,
    extremes_of,
    fit_image,
)
from afa.reading.images.sources import Collection, Images
from afa.reading.penalties import read_penalties, with_positive_class
from afa.reading.presets.catalog import IMAGE_PRESETS
from afa.reading.presets.image_libraries import read_preset
from afa.reading.spec import DatasetSpec
from afa.reading.splits.splitting import (
    TEST,
    TRAIN,
    VALIDATION,
    follow_first_rows,
    split_by_class,
    split_by_group,
)

FOR_IMAGES = {"preset", "data", "patch", "size", "views", "allow", "task", "encoding"}
FOR_IMAGES |= {"budget", "mean_budget", "penalties", "positive", "sensitivity"}
ALLOWED = ("masks", "patients")
LEFT_OUT = -1  # in place of a split
NOT_PATIENTS = "If these are not patients, give --allow patients to split the images one by one."
VIEWS_IN_WORDS = {1: "as they are", 2: "also mirrored", 8: "also mirrored and turned"}


def load_images(
    spec: DatasetSpec, seed: int, root: Path, scratch: Path
) -> tuple[Dataset, list[str]]:
    """Also returns notes for the user. Paths start at `root`; pixels are mapped from `scratch`."""
    reason = (
        f"tables, and {spec.data or spec.preset} holds images: remove it. Images bring their own "
        "classes, a class's subfolders are its patients, and each patch costs 1."
    )
    spec.refuse((key for key in DatasetSpec.model_fields if key not in FOR_IMAGES), reason)
    if spec.task == "regression":
        raise InputError(f"Regression is for {reason}")
    if unknown := [word for word in spec.allow if word not in ALLOWED]:
        raise InputError(f"For images, `allow` takes {' and '.join(ALLOWED)}, not {unknown[0]!r}.")
    patch, size = spec.patch, spec.size
    views: int | None = spec.views
    if spec.preset:
        preset, collection = IMAGE_PRESETS[spec.preset], read_preset(spec.preset, scratch)
        patch, size = patch or (None if size else preset.patch), size or preset.size
        views = views or preset.views
        count = sum(len(part.labels) for part in collection.parts)
        originals, extremes = np.arange(count), np.full((count, 2), np.nan)
        collection.notes.append("A preset keeps its split, with any copies of an image in it.")
    else:
        path = root / Path(str(spec.data)).expanduser()
        collection = (sources.read_folder if path.is_dir() else sources.read_npz)(path, spec.allow)
        originals, extremes = _survey(collection.parts, has_files=path.is_dir())

    parts, patients = collection.parts, _patients(collection)
    classes, labels = _classes(collection)
    splits = _split(collection, labels, patients, originals, seed)
    splits = _without_copies(splits, originals)
    _check_splits(collection.name, classes, labels, splits, patients)
    shapes = np.concatenate([part.shapes for part in parts])
    layout = choose_layout(collection.name, shapes[splits == TRAIN], patch, size)
    layout = replace(layout, value_range=choose_range(extremes[splits == TRAIN]))
    if views == 8 and layout.height != layout.width:
        raise InputError(f"{collection.name}: only square images can be turned. Set `views` to 2.")
    names = (f"r{row}c{column}" for row, column in product(*map(range, layout.grid)))
    features = tuple(Feature(name, (name,)) for name in names)
    budget = settle_budget(spec.budget, features, priced=False)
    penalties = None
    if file := spec.path("penalties", root):
        penalties = read_penalties(file, classes, collection.notes, spec.encoding)

    units, groups = np.unique(originals if patients is None else patients, return_inverse=True)
    shared = len(units) < len(groups)
    train, validation, test = (
        Cases(rows, values, labels[rows], groups[rows] if shared else None)
        for split, values in enumerate(_store(parts, splits, layout, scratch))
        for rows in [np.flatnonzero(splits == split)]
    )
    layout = replace(layout, views=views or detect_views(layout, train))
    schema = Schema("class", classes, features, budget, penalties=penalties, image=layout)
    dataset = Dataset(schema, train, validation, test)
    notes = _describe(dataset, shapes[splits != LEFT_OUT])
    notes += _split_notes(splits, patients, originals) + collection.notes
    dataset = with_mean_budget(dataset, spec.mean_budget, notes)
    dataset = with_positive_class(dataset, spec.positive, spec.sensitivity, notes)
    notes.sort(key=lambda note: note.startswith("Warning"))  # last, where they are seen
    return replace(dataset, notes=tuple(notes)), notes


def _survey(parts: list[Images], has_files: bool) -> tuple[np.ndarray, np.ndarray]:
    """The first image that each is a copy of [images], and its `extremes_of` [images, 2].

    Only files are searched for inexact copies: arrays are not compressed or resized singly.
    """
    digests, thumbnails, extremes = [], [], []
    for pixels in chain.from_iterable(part.read() for part in parts):
        digests.append(related.digest_of(pixels))
        extremes.append(extremes_of(pixels))
        if has_files:
            thumbnails.append(related.thumbnail_of(pixels))
    return related.find_originals(digests, thumbnails), np.array(extremes)


def _patients(collection: Collection) -> np.ndarray | None:
    if collection.parts[0].patients is None:
        return None
    named = [part.patients for part in collection.parts if part.patients is not None]
    names, counts = np.unique(np.concatenate(list(map(np.unique, named))), return_counts=True)
    if spread := names[counts > 1].tolist():
        raise InputError(
            f"{collection.name}: the images of {listing(spread)} lie in more than one split. "
            f"Move each patient's into one. {NOT_PATIENTS}"
        )
    if len(named) < len(collection.parts):
        raise InputError(f"{collection.name} must give the patients of every split, or of none.")
    return np.concatenate(named)


def _classes(collection: Collection) -> tuple[tuple[Label, ...], np.ndarray]:
    given = np.concatenate([part.labels for part in collection.parts])
    found, labels = np.unique(given, return_inverse=True)
    names = collection.class_names
    classes = tuple(names[label] if names else label for label in found.tolist())
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"{collection.name} must have 2 to {MAX_CLASSES} classes, but has {len(classes):,}, "
            f"starting with {classes[0]!r}. A class is a label, or a folder of images."
        )
    return classes, labels


def _split(
    collection: Collection,
    labels: np.ndarray,
    patients: np.ndarray | None,
    originals: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Each image's split. A lone held-out part is the test."""
    own, *held_out = (len(part.labels) for part in collection.parts)
    if len(held_out) == 2:
        return np.repeat(np.arange(len(SPLITS)), [own, *held_out])
    if patients is not None:
        names, groups = np.unique(patients[:own], return_inverse=True)
        splits = split_by_group(labels[:own], groups, names.tolist(), seed)
    elif held_out:
        splits = split_by_class(labels[:own], seed, (VALIDATION,))[originals[:own]]
    else:
        splits = follow_first_rows(split_by_class(labels, seed), labels, originals)
    if held_out:
        return np.concatenate([np.where(splits == TEST, TRAIN, splits), np.full(held_out[0], TEST)])
    return splits


def _without_copies(splits: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """An image and its copies stay only in the first split that has one of them."""
    first = np.full(len(splits), TEST)
    np.minimum.at(first, originals, splits)
    return np.where(splits == first[originals], splits, LEFT_OUT)


def _check_splits(
    name: str,
    classes: tuple[Label, ...],
    labels: np.ndarray,
    splits: np.ndarray,
    patients: np.ndarray | None,
) -> None:
    if len(unseen := np.setdiff1d(labels, labels[splits == TRAIN])):
        raise InputError(
            f"{name}: the class {classes[unseen[0]]!r} has no training images. "
            "Add some, or spell it alike in every split."
        )
    for split in (VALIDATION, TEST):
        if len(np.unique(labels[splits == split])) < 2:
            advice = "Give each class at least five images that are not copies of another."
            if patients is not None:
                advice = (
                    f"The images of each of {listing(np.unique(patients).tolist())} stay "
                    f"together, as one patient's, and a class needs three patients. {NOT_PATIENTS}"
                )
            raise InputError(
                f"{name} leaves fewer than two classes for its {SPLITS[split]} split. {advice}"
            )


def _store(
    parts: list[Images], splits: np.ndarray, layout: ImageLayout, scratch: Path
) -> list[np.ndarray]:
    """Each split's pixels [images, size], mapped from a nameless file that vanishes with them."""
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in SPLITS]
        images = chain.from_iterable(part.read() for part in parts)
        for pixels, split in zip(images, splits, strict=True):
            if split != LEFT_OUT:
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
    if layout.is_deep and layout.value_range:
        black, white = layout.value_range
        notes.append(f"16-bit values are read from {black:,} as black to {white:,} as white.")
    return notes


def _split_notes(
    splits: np.ndarray, patients: np.ndarray | None, originals: np.ndarray
) -> list[str]:
    notes = []
    if patients is not None:
        notes.append(f"The images of each of {len(np.unique(patients)):,} patients share a split.")
    if left_out := (splits == LEFT_OUT).sum():
        notes.append(
            f"Left out {left_out:,} held-out images that are copies of one in another split."
        )
    if kept := len(splits) - left_out - len(np.unique(originals)):
        notes.append(f"{kept:,} images are near or exact copies of another in their split.")
    return notes
