import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.reading.images.files import Header, decode, read_header

GREY, COLOUR = np.split(np.random.default_rng(0).integers(256, size=(18, 20, 4)), [1], axis=2)
UPRIGHT = {  # by EXIF orientation, from the standard
    1: lambda x: x,
    2: lambda x: x[:, ::-1],
    3: lambda x: x[::-1, ::-1],
    4: lambda x: x[::-1],
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: x[::-1, ::-1].swapaxes(0, 1),
    8: lambda x: np.rot90(x),
}


def picture(pixels):
    return Image.fromarray(pixels.squeeze().astype(np.uint8))


def deepened(pixels, bits):
    """With low bits that differ from the high ones, so that swapped bytes show."""
    return (pixels << (bits - 8) | (bits > 8)).astype(np.uint16 if bits > 8 else np.uint8)


def assert_read_as(path, expected, has_more=False, has_damaged_exif=False):
    """By a policy without a range of values."""
    np.testing.assert_array_equal(ImageLayout(1, 1, 1, 1).to_bytes(decode(path)), expected)
    assert read_header(path) == Header(expected.shape, has_more, has_damaged_exif)


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("tif", "L"), ("tif", "RGB"), ("tif", "P"), ("tif", "1"), ("png", "L"), ("webp", "RGB")],
)
def test_every_orientation_is_turned_upright(tmp_path, suffix, mode, orientation):
    image, exif = picture(COLOUR).convert(mode), Image.Exif()
    exif[274] = orientation
    image.save(path := tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    shown = np.atleast_3d(image.convert("L" if mode in "1L" else "RGB"))
    assert_read_as(path, UPRIGHT[orientation](shown))


@pytest.mark.parametrize(
    "storage",
    [{}, {"byteorder": ">"}, {"compression": "lzw", "predictor": True}, {"tile": (16, 16)}],
)
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("kind", ["minisblack", "miniswhite", "contig", "separate"])
def test_a_tiff_shows_the_same_however_it_is_stored(tmp_path, kind, bits, storage):
    if kind.startswith("minis"):
        shown, options = GREY, {"photometric": kind}
        stored = GREY[..., 0] if kind == "minisblack" else 255 - GREY[..., 0]
    else:
        shown, options = COLOUR, {"photometric": "rgb", "planarconfig": kind}
        stored = COLOUR if kind == "contig" else COLOUR.transpose(2, 0, 1)
    sideways = [(274, "H", 1, 6)]
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, deepened(stored, bits), extratags=sideways, **options, **storage)
    assert_read_as(path, UPRIGHT[6](shown))


def test_a_12_bit_tiff_is_scaled_by_its_own_depth(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", deepened(GREY[..., 0], 12), bitspersample=12)
    assert_read_as(path, GREY)


@pytest.mark.parametrize("alpha", ["assocalpha", "unassalpha"])
@pytest.mark.parametrize(("photometric", "pixels"), [("minisblack", GREY), ("rgb", COLOUR)])
def test_a_deep_tiff_is_laid_on_white(tmp_path, photometric, pixels, alpha):
    opaque = GREY % 2
    stored = deepened(np.dstack([pixels * opaque, 255 * opaque]), 16)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, extrasamples=[alpha])
    assert_read_as(tmp_path / "a.tif", np.where(opaque, pixels, 255))


def test_a_png_is_laid_on_white_at_any_depth(tmp_path):
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(path := tmp_path / "a.png")
    assert_read_as(path, np.full((2, 2, 3), 255))
    deep = deepened(GREY[..., 0], 16)
    Image.fromarray(deep).save(path, transparency=int(deep[0, 0]))
    assert_read_as(path, np.where(GREY[0, 0] == GREY, 255, GREY))


@pytest.mark.parametrize("form", ["P5", "P2"])
@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_pgm_is_scaled_by_its_own_maximum(tmp_path, bits, form):
    values = deepened(GREY, bits).ravel()
    body = values.astype(">u2").tobytes() if form == "P5" else " ".join(map(str, values)).encode()
    (tmp_path / "a.pgm").write_bytes(f"{form} 20 18 {2**bits - 1}\n".encode() + body + b"\n")
    assert_read_as(tmp_path / "a.pgm", GREY)


@pytest.mark.parametrize(
    ("dtype", "words"),
    [("i1", "signed 8"), ("i2", "signed 16"), ("u4", "its 32"), ("f4", "floating-point 32")],
)
def test_pixels_without_a_fixed_range_are_refused_as_what_they_are(tmp_path, dtype, words):
    tifffile.imwrite(tmp_path / "a.tif", GREY[..., 0].astype(dtype))
    with pytest.raises(InputError, match=rf"a\.tif cannot be read.*{words}-bit"):
        decode(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_further_frames_are_a_loss(tmp_path, suffix):
    path, later = tmp_path / f"a.{suffix}", [picture(255 - GREY)]
    picture(GREY).save(path, save_all=True, append_images=later, lossless=True)
    assert (decode(path) == GREY).all() and read_header(path).has_more


def test_further_channels_are_a_loss(tmp_path):
    stored, path = deepened(COLOUR.transpose(2, 0, 1), 16), tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="minisblack", planarconfig="separate")
    assert_read_as(path, COLOUR[..., :1], has_more=True)


def test_a_thumbnail_is_no_further_frame(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(GREY[..., 0].astype(np.uint8))
        file.write(GREY[::2, ::2, 0].astype(np.uint8), subfiletype=1)
    assert_read_as(path, GREY)
    picture(COLOUR).save(
        path := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture(GREY)]
    )
    assert not read_header(path).has_more


def test_a_deep_ppm_keeps_its_low_bits(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 20 18 65535\n" + (COLOUR * 16).astype(">u2").tobytes())
    assert (decode(tmp_path / "a.ppm") == COLOUR * 16).all()


def exif_block(*entries):
    """Each entry is a tag, its type, its count and four bytes."""
    rows = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + rows + bytes(4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("exif", "orientation"),
    [
        (b"Exif\0\0not a directory", None),
        (b"Exif\0\0II*\0", None),
        (exif_block((274, 3, 1, b"\6"))[:-10], None),
        (exif_block((274, 2, 3, b"up")), None),
        (exif_block((274, 3, 1, b"\6"), (282, 2, 3, b"72")), 6),  # a resolution as text
    ],
)
def test_damaged_exif_costs_at_most_the_orientation(tmp_path, suffix, exif, orientation):
    plain, damaged = tmp_path / f"plain.{suffix}", tmp_path / f"damaged.{suffix}"
    picture(COLOUR).save(plain)
    picture(COLOUR).save(damaged, exif=exif)
    assert_read_as(
        damaged, UPRIGHT[orientation or 1](decode(plain)), has_damaged_exif=not orientation
    )


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "gif", "bmp", "webp", "ppm"])
def test_a_file_cut_short_is_named(tmp_path, suffix):
    picture(COLOUR).save(path := tmp_path / f"a.{suffix}")
    whole = path.read_bytes()
    for kept in (0, 5, 12, 40, len(whole) // 2):
        path.write_bytes(whole[:kept])
        with pytest.raises(InputError, match=rf"a\.{suffix} cannot be read"):
            decode(path)
