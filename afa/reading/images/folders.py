"""Image files, and folders of them by class."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from afa.core.errors import InputError
from afa.reading.images.collection import Collection, Images

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SPLIT_OF_FOLDER = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LAYOUT = "Put the images in one folder per class, or in train/CLASS, val/CLASS and test/CLASS."
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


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
    return Images(labels, np.array([_shape(path) for path in paths]), lambda: map(decode, paths))


def decode(path: Path) -> np.ndarray:
    """As a viewer shows it, upright and on white: uint8 [height, width, 1 or 3]."""
    with _opened(path) as opened:
        mode = "L" if _is_grey(opened) else "RGB"
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I;16"):
            # A fixed scale: stretching to each image's own range would tell of unbought pixels.
            return (np.asarray(image) >> 8).astype(np.uint8)[..., None]
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.atleast_3d(np.asarray(image.convert(mode)))


def _shape(path: Path) -> tuple[int, int, int]:
    with _opened(path) as image:
        sideways = image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        height, width = image.size if sideways else image.size[::-1]
        return height, width, 1 if _is_grey(image) else 3


def _is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L"


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.mode in ("I", "F"):
                raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path} cannot be read as an image ({error}). Replace or remove it."
        ) from error
