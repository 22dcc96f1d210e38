"""Folders of image files, by class."""

import os
import re
from pathlib import Path

import numpy as np

from afa.core.errors import InputError
from afa.reading.images.collection import Collection, Images
from afa.reading.images.files import decode, loss_warnings, read_header

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SPLIT_OF_FOLDER = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LAYOUT = "Put the images in one folder per class, or in train/CLASS, val/CLASS and test/CLASS."


def read_folder(folder: Path) -> Collection:
    splits = _split_folders(folder)
    parts, others = {}, []
    for split, place in splits.items():
        paths, skipped = list_files(place)
        if not paths:
            raise InputError(f"{place} holds no {', '.join(sorted(SUFFIXES))} files. {LAYOUT}")
        if loose := [path for path in paths if path.parent == place]:
            raise InputError(f"{loose[0]} is in no class's folder. {LAYOUT}")
        labels = np.array([path.relative_to(place).parts[0] for path in paths])
        parts[split] = images_from_files(paths, labels)
        others += skipped
    notes = [f"Left out {len(others):,} other files, such as {path.name}." for path in others[:1]]
    return Collection(
        str(folder), parts["train"], parts.get("validation"), parts.get("test"), notes=notes
    )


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


def images_from_files(paths: list[Path], labels: np.ndarray) -> Images:
    headers = [read_header(path) for path in paths]
    shapes = np.array([header.shape for header in headers])
    warnings = loss_warnings(paths, headers)
    return Images(labels, shapes, lambda: map(decode, paths), warnings, lambda at: str(paths[at]))
