"""npz files in MedMNIST's layout, read a piece at a time so that their size does not matter."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from afa.core.errors import InputError
from afa.reading.images.collection import Collection, Images

PREFIXES = ("train", "val", "test")
VALUES_PER_READ = 2**22


def read_npz(path: Path) -> Collection:
    keys = array_names(path)
    parts = {
        prefix: _images(path, prefix, keys)
        for prefix in PREFIXES
        if prefix == "train" or f"{prefix}_images" in keys or f"{prefix}_labels" in keys
    }
    if len({part.labels.dtype.kind for part in parts.values()}) > 1:
        raise InputError(f"{path}: some splits' labels are text and others numbers. Use one kind.")
    unused = sorted(set(keys) - {f"{p}_{what}" for p in PREFIXES for what in ("images", "labels")})
    notes = [f"Left out the arrays {', '.join(unused)}."] if unused else []
    return Collection(str(path), parts["train"], parts.get("val"), parts.get("test"), notes=notes)


def array_names(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def stream_images(path: Path, key: str) -> Iterator[np.ndarray]:
    """uint8 [height, width, channels], one at a time."""
    with _archive(path) as archive, archive.open(f"{key}.npy") as member:
        shape, by_column, dtype = _header(path, key, member)
        # An array stored column by column has no image in one piece.
        size = shape[0] if by_column else max(1, VALUES_PER_READ // math.prod(shape[1:]))
        for start in range(0, shape[0], size):
            piece = (min(size, shape[0] - start), *shape[1:])
            flat = np.frombuffer(member.read(math.prod(piece) * dtype.itemsize), dtype)
            with np.errstate(invalid="ignore"):
                pixels = flat.astype(np.uint8)
            if (wrong := pixels != flat).any():
                raise InputError(
                    f"{path}: {key} must hold whole numbers from 0 to 255, but holds "
                    f"{flat[wrong.argmax()]}. Scale it and save it as uint8."
                )
            yield from pixels.reshape(piece, order="F" if by_column else "C")


def _images(path: Path, prefix: str, keys: list[str]) -> Images:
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
    return Images(
        labels,
        np.tile(shape[1:], (shape[0], 1)),
        lambda: stream_images(path, images_key),
        name=lambda at: f"{images_key}[{at}]",
    )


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
