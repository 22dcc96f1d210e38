"""One image file, read as a viewer shows it: upright, on white, and with 8 bits a sample."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import TiffFile

from afa.core.errors import InputError
from afa.reading.images import tiff

TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
MORE_FRAMES = "only the first of several frames or channels is read"
DAMAGED_EXIF = "the EXIF data is damaged, so the picture may not be upright"
UNFILLED_DEPTH = (
    "16 bits are declared but the values need at most {bits}, so they are read dark and coarse. "
    "If these are {bits}-bit images, multiply all values by {factor}, in training and in use alike"
)


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int, int]  # as `decode` gives it
    losses: tuple[str, ...]  # what `decode` cannot keep
    is_deep: bool = False  # it declares 16 bits a sample


@dataclass(frozen=True)
class _Stored:
    """The first frame before any turning. `read` gives it with 8 bits a sample."""

    size: tuple[int, int]  # width, height
    is_grey: bool
    orientation: int | None  # what is left to do to the result of `read`; None if unreadable
    has_more: bool
    read: Callable[[], Image.Image]
    is_deep: bool


def read_header(path: Path) -> Header:
    with _opened(path) as stored:
        height, width = stored.size if stored.orientation in SIDEWAYS else stored.size[::-1]
        losses = {MORE_FRAMES: stored.has_more, DAMAGED_EXIF: stored.orientation is None}
        shape = (height, width, 1 if stored.is_grey else 3)
        lost = tuple(loss for loss, applies in losses.items() if applies)
        return Header(shape, lost, stored.is_deep)


def loss_warnings(paths: Iterable[Path], headers: Iterable[Header]) -> list[str]:
    """One for each kind of loss, however many files have it."""
    affected, deep = defaultdict(list), []
    for path, header in zip(paths, headers, strict=True):
        for loss in header.losses:
            affected[loss].append(path)
        if header.is_deep:
            deep.append(path)
    if bits := _unfilled_depth(deep):
        affected[UNFILLED_DEPTH.format(bits=bits, factor=2 ** (16 - bits))] = deep
    return [
        f"Warning: in {first}{f' and {len(others):,} more' if others else ''}, {loss}."
        for loss, (first, *others) in affected.items()
    ]


def _unfilled_depth(deep: list[Path]) -> int | None:
    """The bits that the brightest of some 16-bit files needs, if those are 14 or fewer."""
    bits = 0
    for path in deep:
        bits = max(bits, 8 + int(decode(path).max()).bit_length())
        if bits > 14:
            return None
    return bits


def decode(path: Path) -> np.ndarray:
    """uint8 [height, width, 1 or 3]."""
    with _opened(path) as stored:
        image = stored.read()
        if stored.orientation in TURNS:
            image = image.transpose(TURNS[stored.orientation])
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return np.atleast_3d(np.asarray(image.convert("L" if stored.is_grey else "RGB")))


@contextmanager
def _opened(path: Path) -> Iterator[_Stored]:
    try:
        if tiff.is_tiff(path):
            with TiffFile(path) as file:
                if tiff.holds_plain_samples(file.pages.first):
                    yield _from_tifffile(file)
                    return
        # Given a path, Pillow maps raw pixels into memory, and scrambles them if they lie sideways.
        with path.open("rb") as stream, warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always", UserWarning)
            yield _from_pillow(Image.open(stream), complaints)
    except Image.UnidentifiedImageError as error:
        raise _unreadable(path, "its format is unknown, or its start is damaged") from error
    except Exception as error:  # on a damaged file, the decoders raise errors of any class
        raise _unreadable(path, str(error) or type(error).__name__) from error


def _unreadable(path: Path, reason: str) -> InputError:
    return InputError(f"{path} cannot be read as an image ({reason}). Replace or remove it.")


def _from_tifffile(file: TiffFile) -> _Stored:
    page = file.pages.first
    tiff.check_samples(page)
    mode = tiff.mode_of(page)
    return _Stored(
        (page.imagewidth, page.imagelength),
        mode.startswith("L"),
        _valid(page.tags.valueof("Orientation", 1)),
        file.pages.is_multipage or page.imagedepth > 1 or page.samplesperpixel > len(mode),
        lambda: tiff.read_samples(page),
        page.bitspersample == 16,
    )


def _from_pillow(image: ImageFile.ImageFile, complaints: list[warnings.WarningMessage]) -> _Stored:
    # Pillow calls a 16-bit PGM "I" too, having scaled it from the file's own maximum.
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    # Pillow opens a 16-bit colour PNG with 8 bits, and only its decoder's mode tells.
    is_deep = image.mode.startswith("I") or any(";16B" in str(tile[3]) for tile in image.tile)
    return _Stored(
        image.size,
        Image.getmodebase(image.mode) == "L",
        1 if isinstance(image, TiffImageFile) else _orientation(image, complaints),  # self-turning
        getattr(image, "is_animated", False),
        lambda: _high_bytes(image) if image.mode.startswith("I") else image,
        is_deep,
    )


def _orientation(image: Image.Image, complaints: list[warnings.WarningMessage]) -> int | None:
    if image.format == "PNG":
        image.load()  # its EXIF may follow the pixels, whose faults must not be taken for EXIF's
    try:
        exif = Image.Exif()  # a new one, as `getexif` hides what went wrong on opening a JPEG
        exif.load(image.info.get("exif", b""))
        found = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Pillow's parser raises errors of any class
        return None
    if found is None:
        return None if any(c.category is UserWarning for c in complaints) else 1
    return _valid(found)


def _valid(orientation: object) -> int | None:
    """Some cameras write 0 for unknown."""
    return orientation if isinstance(orientation, int) and 0 <= orientation <= 8 else None


def _high_bytes(image: Image.Image) -> Image.Image:
    """A fixed scale: stretching to each image's own range would tell of unbought pixels."""
    values = np.asarray(image)
    clear = values == image.info.get("transparency", -1)
    return Image.fromarray(np.where(clear, 255, values >> 8).astype(np.uint8))
