"""One image file, read as a viewer shows it: upright and on white.

tifffile reads the TIFFs that Pillow would misread: deep, in planes, or with zero as white.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from afa.core.errors import InputError
from afa.core.layouts import DEEP_WHITE

SIDEWAYS, UPSIDE_DOWN, MIRRORED = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)  # EXIF orientations
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TIFF_MODES = {  # Pillow's names
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int, int]  # as `decode` gives it
    has_more: bool  # frames, pages or channels beyond the first, which `decode` leaves out
    has_damaged_exif: bool


@dataclass(frozen=True)
class _Stored:
    """The first frame before any turning."""

    size: tuple[int, int]  # width, height
    is_grey: bool
    orientation: int | None  # what is left to do to the result of `read`; None if unreadable
    has_more: bool
    read: Callable[[], np.ndarray]


def read_header(path: Path) -> Header:
    with _opened(path) as stored:
        height, width = stored.size if stored.orientation in SIDEWAYS else stored.size[::-1]
        shape = (height, width, 1 if stored.is_grey else 3)
        return Header(shape, stored.has_more, has_damaged_exif=stored.orientation is None)


def decode(path: Path) -> np.ndarray:
    """[height, width, 1 or 3]: uint16 if the file has more than 8 bits a sample, else uint8."""
    with _opened(path) as stored:
        pixels, turn = stored.read(), stored.orientation
    pixels = pixels.swapaxes(0, 1) if turn in SIDEWAYS else pixels
    return pixels[:: -1 if turn in UPSIDE_DOWN else 1, :: -1 if turn in MIRRORED else 1]


@contextmanager
def _opened(path: Path) -> Iterator[_Stored]:
    try:
        with path.open("rb") as stream:
            is_tiff = stream.read(4) in TIFF_SIGNATURES
        if is_tiff:
            with TiffFile(path) as file:
                if _holds_plain_samples(file.pages.first):
                    yield _from_tifffile(file)
                    return
        # Given a path, Pillow maps raw pixels into memory, and scrambles them if they lie sideways.
        with path.open("rb") as stream, warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always", UserWarning)
            yield _from_pillow(path, Image.open(stream), complaints)
    except Image.UnidentifiedImageError as error:
        raise _unreadable(path, "its format is unknown, or its start is damaged") from error
    except Exception as error:  # on a damaged file, the decoders raise errors of any class
        raise _unreadable(path, str(error) or type(error).__name__) from error


def _unreadable(path: Path, reason: str) -> InputError:
    return InputError(f"{path} cannot be read as an image ({reason}). Replace or remove it.")


def _on_white(image: Image.Image, is_grey: bool) -> np.ndarray:
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert("L" if is_grey else "RGB")))


def _deep_on_white(samples: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """uint16 [height, width, samples], of which a second or a fourth is the opacity."""
    if samples.shape[2] % 2:
        return samples
    colours, opacity = samples[..., :-1], (samples[..., -1:] >> 8) / 255
    shown = (colours if premultiplied else colours * opacity) + DEEP_WHITE * (1 - opacity)
    return shown.clip(0, DEEP_WHITE).astype(np.uint16)


def _from_pillow(
    path: Path, image: ImageFile.ImageFile, complaints: list[warnings.WarningMessage]
) -> _Stored:
    # Pillow calls a 16-bit PGM "I" too, having scaled it from the file's own maximum.
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise ValueError("its 32-bit pixels have no fixed range; save it with 8 or 16 bits")
    is_grey = Image.getmodebase(image.mode) == "L"
    # Pillow opens deep colour files with 8 bits, and only its decoder's arguments tell.
    _, _, offset, arguments = image.tile[0] if image.tile else (None, None, 0, None)

    def read() -> np.ndarray:
        if image.mode.startswith("I"):
            values = np.atleast_3d(np.asarray(image, np.uint16))
            return np.where(values == image.info.get("transparency", -1), DEEP_WHITE, values)
        if image.format == "PNG" and ";16B" in str(arguments):
            colours = _deep_on_white(imagecodecs.png_decode(path.read_bytes()))
            return np.broadcast_to(colours, (image.height, image.width, 3))
        if arguments == ("RGB", DEEP_WHITE) and path.read_bytes().startswith(b"P6"):
            shape = (image.height, image.width, 3)
            return np.ndarray(shape, ">u2", path.read_bytes(), offset).astype(np.uint16)
        return _on_white(image, is_grey)

    return _Stored(
        image.size,
        is_grey,
        1 if isinstance(image, TiffImageFile) else _orientation(image, complaints),  # self-turning
        # The further pictures in a camera's JPEG are previews and depth maps.
        getattr(image, "is_animated", False) and image.format != "MPO",
        read,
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


def _holds_plain_samples(page: TiffPage) -> bool:
    """The rest is left to Pillow: palettes, other colour spaces, fax and ordinary JPEG."""
    bits = page.bitspersample
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return page.photometric in TIFF_MODES and isinstance(bits, int) and bits >= 8 + is_jpeg


def _from_tifffile(file: TiffFile) -> _Stored:
    page = file.pages.first
    if page.sampleformat != SAMPLEFORMAT.UINT or page.bitspersample > 16:
        kinds = {SAMPLEFORMAT.INT: "signed ", SAMPLEFORMAT.IEEEFP: "floating-point "}
        raise ValueError(
            f"its {kinds.get(SAMPLEFORMAT(page.sampleformat), '')}{page.bitspersample}-bit pixels "
            "have no fixed range; save it with 8 or 16 bits, unsigned"
        )
    if Image.MAX_IMAGE_PIXELS and page.imagelength * page.imagewidth > 2 * Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"{page.imagelength:,} × {page.imagewidth:,} px is too large")
    mode = _mode_of(page)
    # Thumbnails do not count.
    has_pages = any(not other.aspage().is_reduced for other in file.pages[1:])
    return _Stored(
        (page.imagewidth, page.imagelength),
        mode.startswith("L"),
        _valid(page.tags.valueof("Orientation", 1)),
        has_pages or page.imagedepth > 1 or page.samplesperpixel > len(mode),
        lambda: _read_samples(page, mode),
    )


def _mode_of(page: TiffPage) -> str:
    """Such as "RGBA". As in Pillow, a small "a" is an alpha that the colours are multiplied by."""
    mode = TIFF_MODES[PHOTOMETRIC(page.photometric)]
    if mode == "CMYK" or page.samplesperpixel <= len(mode):
        return mode
    unnamed = EXTRASAMPLE.UNASSALPHA if mode == "RGB" else EXTRASAMPLE.UNSPECIFIED
    extra = EXTRASAMPLE(page.extrasamples[0]) if page.extrasamples else unnamed
    return mode + {EXTRASAMPLE.ASSOCALPHA: "a", EXTRASAMPLE.UNASSALPHA: "A"}.get(extra, "")


def _read_samples(page: TiffPage, mode: str) -> np.ndarray:
    # [planes, slices, height, width, interleaved] → [height, width, samples]
    stored = page.asarray().reshape(page.shaped)[:, 0].transpose(1, 2, 0, 3)
    samples = stored.reshape(*stored.shape[:2], -1)[..., : len(mode)]
    is_deep = page.bitspersample > 8 and mode != "CMYK"
    if is_deep:
        samples = samples.astype(np.uint16) << (16 - page.bitspersample)
    else:
        samples = (samples >> (page.bitspersample - 8)).astype(np.uint8)
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE:
        white = samples[..., 1] if mode == "La" else np.iinfo(samples.dtype).max
        samples[..., 0] = white - np.minimum(samples[..., 0], white)
    if is_deep:
        return _deep_on_white(samples, premultiplied=mode.endswith("a"))
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), samples.tobytes())
    return _on_white(image.convert(mode.upper()), mode.startswith("L"))
