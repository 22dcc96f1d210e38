"""Labelled images as a source has them: a folder by class, or an npz file in MedMNIST's layout.

Both are read a piece at a time, so that their size does not matter.
"""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from afa.core.dataset import SPLITS
from afa.core.errors import InputError
from afa.core.schema import Label
from afa.reading.images.files import decode, read_header
from afa.reading.images.related import find_masks, find_patients

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SPLIT_OF_FOLDER = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LAYOUT = "Put the images in one folder per class, or in train/CLASS, val/CLASS and test/CLASS."
PREFIXES = ("train", "val", "test")
VALUES_PER_READ = 2**22
PATIENT_ARRAY = r"_(patient|subject|group)s?(_?ids?)?"


@dataclass(frozen=True)
class Images:
    labels: np.ndarray  # [images]: numbers or text
    shapes: np.ndarray  # [images, 3]: height, width and channels, 1 or 3
    read: Callable[[], Iterable[np.ndarray]]  # [height, width, channels], uint8 or uint16
    patients: np.ndarray | None = None  # [images]: names, if the source tells

    @staticmethod
    def in_memory(pixels: np.ndarray, labels: np.ndarray) -> "Images":
        pixels = pixels.reshape(*pixels.shape[:3], -1)
        return Images(labels, np.tile(pixels.shape[1:], (len(pixels), 1)), lambda: pixels)


@dataclass(frozen=True)
class Collection:
    """Splits that the source lacks are taken from its first part."""

    name: str
    parts: list[Images]  # for training; then for testing, or for validation and for testing
    class_names: tuple[Label, ...] | None = None  # where labels are positions in a list
    notes: list[str] = field(default_factory=list)


def read_folder(folder: Path, allow: Sequence[str]) -> Collection:
    splits = _split_folders(folder)
    files, others, masks = {}, 0, 0
    for split, place in splits.items():
        paths, skipped = list_files(place)
        if not paths:
            raise InputError(f"{place} holds no {', '.join(sorted(SUFFIXES))} files. {LAYOUT}")
        if loose := [path for path in paths if path.parent == place]:
            raise InputError(f"{loose[0]} is in no class's folder. {LAYOUT}")
        found = set() if "masks" in allow else find_masks(place, paths)
        files[split] = [path.relative_to(place) for path in paths if path not in found]
        others, masks = others + len(skipped), masks + len(found)
    patients = {} if "patients" in allow else find_patients(files)
    parts: list[Images] = []
    notes: list[str] = []
    for split in sorted(files, key=SPLITS.index):
        labels = np.array([path.parts[0] for path in files[split]])
        images = images_from_files([splits[split] / path for path in files[split]], labels, notes)
        parts.append(replace(images, patients=patients.get(split)))
    left_out = {
        "files that are not images": others,
        "masks of other images. To keep them as cases, give --allow masks": masks,
    }
    notes += [f"Left out {count:,} {what}." for what, count in left_out.items() if count]
    return Collection(str(folder), parts, notes=notes)


def _split_folders(folder: Path) -> dict[str, Path]:
    inside = sorted(path for path in folder.iterdir() if path.is_dir() and _visible(path.name))
    splits = {SPLIT_OF_FOLDER.get(path.name.lower(), ""): path for path in inside}
    # "train" may also be the name of a class: then it holds images and no folders.
    if "train" not in splits or not any(path.is_dir() for path in splits["train"].iterdir()):
        if len(inside) > 1 and "" not in splits:
            raise InputError(f"{folder} has folders for splits, but none for classes. {LAYOUT}")
        return {"train": folder}
    if stray := [path for path in inside if path not in splits.values() or path == splits.get("")]:
        raise InputError(f"{stray[0]} lies beside {splits['train'].name}/: move it. {LAYOUT}")
    return splits


def list_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images below `folder` in the order of their names (9 before 10), and the other files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}.")

    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = filter(_visible, folders)
        paths += (Path(parent, name) for name in names if _visible(name))
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)), path))
    images = [path for path in paths if path.suffix.lower() in SUFFIXES]
    return images, [path for path in paths if path.suffix.lower() not in SUFFIXES]


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini")


def images_from_files(paths: list[Path], labels: np.ndarray, notes: list[str]) -> Images:
    headers = [read_header(path) for path in paths]
    if stacks := [path for path, header in zip(paths, headers, strict=True) if header.has_more]:
        raise InputError(several_frames(stacks))
    shapes = np.array([header.shape for header in headers])
    if damaged := sum(header.has_damaged_exif for header in headers):
        notes.append(f"{damaged:,} images have damaged EXIF data, and are read as stored.")
    return Images(labels, shapes, lambda: map(decode, paths))


def several_frames(paths: list[Path]) -> str:
    more = f", as have {len(paths) - 1:,} more files" * (len(paths) > 1)
    return (
        f"{paths[0]} has several frames, pages or channels{more}, and a case is one picture. Save "
        "the one that counts, or each of them in a subfolder for its patient."
    )


def read_npz(path: Path, allow: Sequence[str]) -> Collection:
    keys = array_names(path)
    ids = [key for key in keys if "patients" not in allow and re.search(f"{PATIENT_ARRAY}$", key)]
    parts = [
        _images(path, prefix, keys, ids)
        for prefix in PREFIXES
        if prefix == "train" or f"{prefix}_images" in keys or f"{prefix}_labels" in keys
    ]
    if len({part.labels.dtype.kind for part in parts}) > 1:
        raise InputError(f"{path}: some splits' labels are text and others numbers. Use one kind.")
    used = {f"{prefix}_{what}" for prefix in PREFIXES for what in ("images", "labels")}
    unused = sorted(set(keys) - used - set(ids))
    notes = [f"Left out the arrays {', '.join(unused)}."] if unused else []
    return Collection(str(path), parts, notes=notes)


def array_names(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def stream_images(path: Path, key: str, deep: bool = True) -> Iterator[np.ndarray]:
    """[height, width, channels], one at a time: uint8, or uint16 if so stored and `deep`."""
    with _archive(path) as archive, archive.open(f"{key}.npy") as member:
        shape, by_column, dtype = _header(path, key, member)
        # An array stored column by column has no image in one piece.
        size = shape[0] if by_column else max(1, VALUES_PER_READ // math.prod(shape[1:]))
        for start in range(0, shape[0], size):
            piece = (min(size, shape[0] - start), *shape[1:])
            flat = np.frombuffer(member.read(math.prod(piece) * dtype.itemsize), dtype)
            with np.errstate(invalid="ignore"):
                pixels = flat.astype(np.uint16 if deep and dtype.name == "uint16" else np.uint8)
            if (wrong := pixels != flat).any():
                raise InputError(
                    f"{path}: {key} must hold whole numbers from 0 to 255, but holds "
                    f"{flat[wrong.argmax()]}. Scale it and save it as uint8."
                )
            yield from pixels.reshape(piece, order="F" if by_column else "C")


def _images(path: Path, prefix: str, keys: list[str], ids: list[str]) -> Images:
    images_key, labels_key = f"{prefix}_images", f"{prefix}_labels"
    if missing := [key for key in (images_key, labels_key) if key not in keys]:
        raise InputError(
            f"{path} has no array {missing[0]}; it has {', '.join(keys) or 'none'}. It needs "
            "train_images and train_labels, and may have val_… and test_… likewise."
        )
    with _archive(path) as archive:
        with archive.open(f"{images_key}.npy") as member:
            shape, _, _ = _header(path, images_key, member)
        with archive.open(f"{labels_key}.npy") as member:
            labels = _labels(path, labels_key, npy.read_array(member), shape[0])
        patients = None
        for key in (key for key in ids if key.startswith(prefix)):
            with archive.open(f"{key}.npy") as member:
                patients = _labels(path, key, npy.read_array(member), shape[0]).astype(str)
    shapes = np.tile(shape[1:], (shape[0], 1))
    return Images(labels, shapes, lambda: stream_images(path, images_key), patients=patients)


def _labels(path: Path, key: str, labels: np.ndarray, count: int) -> np.ndarray:
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{path}: {key} has shape {labels.shape}, but there must be one label for each of the "
            f"{count:,} images. Turn one-hot rows into class numbers; multi-label sets do not fit."
        )
    labels = labels.ravel()
    if labels.dtype.kind in "US":
        return np.strings.strip(labels.astype(str))
    if (wrong := ~np.isfinite(labels) | (labels != np.round(labels.astype(float)))).any():
        row = wrong.argmax()
        raise InputError(f"{path}: {key}[{row}] is {labels[row]}. Use whole numbers or text.")
    return labels.astype(np.int64)


def _header(path: Path, key: str, member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = npy.read_magic(member) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    stored, by_column, dtype = read(member)
    shape = (*stored, 1) if len(stored) == 3 else stored
    if len(shape) != 4 or shape[3] not in (1, 3) or 0 in shape or dtype.kind not in "uif":
        raise InputError(
            f"{path}: {key} is {dtype} of shape {stored}. It must be uint8 of shape "
            "(images, height, width) or (images, height, width, 3), and not empty."
        )
    return shape, by_column, dtype


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read as an npz file ({error}). Save plain arrays with numpy.savez."
        ) from error
