"""Images of more than 8 bits share one range, which training images settle."""

from dataclasses import replace

import imagecodecs
import numpy as np
import pytest

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.images.new_images import encode_images
from afa.running.forms import ImageForm
from tests.reading.images.test_sources import load, write_classes


def scans(low, high, channels=1):
    return np.random.default_rng(0).integers(low, high, (30, 8, 8, channels), np.uint16, True)


def write(folder, images, suffix="png"):
    for number, pixels in enumerate(images):
        path = folder / "ab"[number >= len(images) / 2] / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        imagecodecs.imwrite(path, pixels.squeeze())
    return folder


@pytest.mark.parametrize(("low", "high"), [(0, 4095), (900, 1200), (31_800, 34_000), (0, 65535)])
@pytest.mark.parametrize(("suffix", "channels"), [("png", 1), ("png", 3), ("tif", 1), ("npz", 1)])
def test_they_fill_the_grey_levels_and_are_read_alike_in_use(tmp_path, low, high, suffix, channels):
    images, path = scans(low, high, channels), tmp_path / f"set.{suffix}"
    if suffix == "npz":
        np.savez(path, train_images=images, train_labels=np.arange(30) % 2)
    else:
        write(path, images, suffix)
    dataset, _ = load(tmp_path, path.name)
    schema, test = Schema.from_json(dataset.schema.to_json()), dataset.test
    expected = (images[test.ids] - low) / (high - low) * 255
    np.testing.assert_allclose(schema.image.unflatten(test.values), expected, atol=2)

    one = images[test.ids[:1]]
    np.savez(tmp_path / "one.npz", one)
    for later in (tmp_path / "one.npz", write(tmp_path / "one", one)):
        assert (encode_images(schema, later)[1] == test.values[0]).all()
    form = ImageForm(schema)
    assert (form.read(one, ())[0] == test.values[0]).all()
    assert (form.encode(0, {"r0c0": one[0, :1, :1]}) == test.values[0, :channels]).all()


def test_neither_held_out_images_nor_stray_pixels_set_the_range(tmp_path):
    images = scans(0, 4095)
    write(tmp_path / "set", images)
    before, _ = load(tmp_path, "set")
    images[np.concatenate([before.validation.ids, before.test.ids])] *= 2
    images[:, 0, 0], images[before.train.ids[0], 0, 1] = 65535, 60_000
    write(tmp_path / "set", images)
    black, white = load(tmp_path, "set")[0].schema.image.value_range
    assert black == 0 and 4000 < white < 4096


def test_another_scale_is_refused_in_use_but_a_bright_spot_is_not(tmp_path):
    write(tmp_path / "set", scans(0, 4095))
    schema = load(tmp_path, "set")[0].schema
    for top in (65535, 255):
        with pytest.raises(InputError, match=r"other.*16-bit"):
            encode_images(schema, write(tmp_path / "other", scans(0, top)))
    spotted = scans(0, 4095)[:1]
    spotted[0, 0, :2] = 50_000
    assert encode_images(schema, write(tmp_path / "spot", spotted))[1][0, 0] == 255


def test_a_policy_for_8_bits_takes_deep_files_that_fill_8_or_16(tmp_path):
    write_classes(tmp_path / "set", shape=(8, 8))
    schema = load(tmp_path, "set")[0].schema
    for top, shift in ((255, 0), (65535, 8)):
        values = encode_images(schema, write(tmp_path / "new", scans(0, top)))[1]
        assert (schema.image.unflatten(values) == scans(0, top) >> shift).all()
    with pytest.raises(InputError, match="16-bit"):
        encode_images(schema, write(tmp_path / "new", scans(0, 4095)))


def test_a_policy_saved_without_a_range_goes_on_reading_high_bytes(tmp_path):
    write(tmp_path / "set", scans(0, 4095))
    schema = load(tmp_path, "set")[0].schema
    stored = replace(schema, image=replace(schema.image, value_range=None))
    values = encode_images(stored, tmp_path / "set")[1]
    assert (schema.image.unflatten(values) == scans(0, 4095) >> 8).all()
