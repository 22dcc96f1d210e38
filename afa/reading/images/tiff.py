"""TIFF files that Pillow would misread: deep, in separate planes, or with zero as white."""

from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffPage

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MODES = {  # Pillow's names
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in SIGNATURES


def holds_plain_samples(page: TiffPage) -> bool:
    """The rest is left to Pillow: palettes, other colour spaces, fax and ordinary JPEG."""
    bits = page.bitspersample
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return page.photometric in MODES and isinstance(bits, int) and bits >= 8 + is_jpeg


def check_samples(page: TiffPage) -> None:
    if page.sampleformat != SAMPLEFORMAT.UINT or page.bitspersample > 16:
        kinds = {SAMPLEFORMAT.INT: "signed ", SAMPLEFORMAT.IEEEFP: "floating-point "}
        raise ValueError(
            f"its {kinds.get(SAMPLEFORMAT(page.sampleformat), '')}{page.bitspersample}-bit pixels "
            "have no fixed range; save it with 8 or 16 bits, unsigned"
        )
    if Image.MAX_IMAGE_PIXELS and page.imagelength * page.imagewidth > 2 * Image.MAX_IMAGE_PIXELS:
        raise ValueError(f"{page.imagelength:,} × {page.imagewidth:,} px is too large")


def mode_of(page: TiffPage) -> str:
    """Such as "RGBA". As in Pillow, a small "a" is an alpha that the colours are multiplied by."""
    mode = MODES[PHOTOMETRIC(page.photometric)]
    if mode == "CMYK" or page.samplesperpixel <= len(mode):
        return mode
    unnamed = EXTRASAMPLE.UNASSALPHA if mode == "RGB" else EXTRASAMPLE.UNSPECIFIED
    extra = EXTRASAMPLE(page.extrasamples[0]) if page.extrasamples else unnamed
    return mode + {EXTRASAMPLE.ASSOCALPHA: "a", EXTRASAMPLE.UNASSALPHA: "A"}.get(extra, "")


def read_samples(page: TiffPage) -> Image.Image:
    """With 8 bits a sample, and not yet turned upright."""
    mode = mode_of(page)
    # [planes, slices, height, width, interleaved] → [height, width, samples]
    stored = page.asarray().reshape(page.shaped)[:, 0].transpose(1, 2, 0, 3)
    samples = stored.reshape(*stored.shape[:2], -1)[..., : len(mode)]
    samples = (samples >> (page.bitspersample - 8)).astype(np.uint8)
    if page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE:
        white = samples[..., 1] if mode == "La" else 255
        samples[..., 0] = white - np.minimum(samples[..., 0], white)
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), samples.tobytes())
    return image.convert(mode.upper())
