import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.reading.images import sources
from afa.reading.images.new_images import encode_images
from afa.reading.images.pixels import default_patch, detect_shift, detect_views, fit_image
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset
from tests.pictures import dataset_of


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def load(root, data, seed=0, **spec):
    return load_dataset(DatasetSpec(data=data, **spec), seed, root, root / "scratch")


def arrays(shape=(8, 8, 3)):
    sizes = {"train": 20, "val": 6, "test": 4}
    images = {f"{split}_images": noise(size, *shape, seed=size) for split, size in sizes.items()}
    return images | {f"{s}_labels": np.arange(size)[:, None] % 2 for s, size in sizes.items()}


def write_classes(folder, count=5, shape=(8, 8, 3), classes=("cat", "dog"), seed=0):
    for index, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = noise(*shape, seed=[seed, index, number])
            Image.fromarray(pixels).save(folder / name / f"{number}.png")


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("shape", [(8, 8), (8, 12, 3)])
def test_an_npz_keeps_its_pixels_and_splits(tmp_path, shape, store):
    stored = arrays(shape)
    np.savez_compressed(tmp_path / "own.npz", **{k: store(v) for k, v in stored.items()})
    dataset, _ = load(tmp_path, "own.npz", patch=2)
    for cases, key in (
        (dataset.train, "train"),
        (dataset.validation, "val"),
        (dataset.test, "test"),
    ):
        images = dataset.schema.image.unflatten(cases.values)
        assert (images.squeeze() == stored[f"{key}_images"]).all()
        assert (cases.labels == stored[f"{key}_labels"][:, 0]).all()
    assert dataset.schema.classes == (0, 1)
    assert dataset.schema.features[shape[1] // 2 + 1].name == "r1c1"
    names, values = encode_images(dataset.schema, tmp_path / "own.npz")
    assert names[1] == "test_images[1]"
    assert (values == dataset.test.values).all()


def test_pixels_are_streamed_and_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "VALUES_PER_READ", 2**16)
    images = noise(400, 128, 128, 3)
    np.savez(tmp_path / "big.npz", train_images=images, train_labels=np.arange(400) % 2)
    load(tmp_path, "big.npz", views=1)  # imports are not to count
    tracemalloc.start()
    dataset, _ = load(tmp_path, "big.npz", views=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.nbytes / 10
    assert isinstance(dataset.train.values, np.memmap)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_labels": None}, "has no array train_labels; it has train_images"),
        ({"val_images": None}, "has no array val_images"),
        ({"train_labels": np.eye(20, 2)}, r"train_labels has shape \(20, 2\)"),
        ({"test_labels": np.array([0, 1, np.nan, 1])}, r"test_labels\[2\] is nan"),
        ({"test_labels": np.array([0, 1, 7, 1])}, "the class 7 has no training images"),
        ({"test_labels": np.array(list("abab"))}, "some splits' labels are text"),
        ({"test_labels": np.array([0, None, 1, 1])}, "cannot be read as an npz"),
        ({"test_labels": np.zeros(4)}, "fewer than two classes for its test split"),
        ({"train_images": noise(20, 8, 8) / 255}, "train_images must hold whole numbers"),
        ({"train_images": noise(20, 3, 8, 8)}, r"shape \(20, 3, 8, 8\)"),
    ],
)
def test_a_bad_npz_is_explained(tmp_path, change, message):
    np.savez(
        tmp_path / "bad.npz", **{k: v for k, v in (arrays() | change).items() if v is not None}
    )
    with pytest.raises(InputError, match=f"bad.npz.*{message}"):
        load(tmp_path, "bad.npz")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"patch": 9}, "a patch of 9 px does not cut"),
        ({"label": "y"}, "`label` is for tables"),
        ({"empty": "unavailable"}, "`empty` is for tables"),
        ({"views": 8}, "only square images"),
        ({"budget": 0.5}, "buys nothing"),
    ],
)
def test_settings_that_do_not_fit_are_refused(tmp_path, spec, message):
    np.savez(tmp_path / "own.npz", **arrays((8, 12)))
    with pytest.raises(InputError, match=message):
        load(tmp_path, "own.npz", **spec)


def test_a_folder_of_mixed_images_as_people_keep_them(tmp_path):
    folder = tmp_path / "pets"
    write_classes(folder, count=9, shape=(28, 28, 3))
    Image.fromarray(noise(50, 31)).save(folder / "cat" / "grey.JPG")
    Image.fromarray(noise(9, 40, 4)).save(folder / "dog" / "clear.png")
    for junk in ("cat/._0.png", ".DS_Store", "dog/notes.txt"):
        (folder / junk).write_text("junk")
    (tmp_path / "penalties.csv").write_text("true,decided,penalty\ncat,dog,50\ndog,cat,9\n")
    dataset, notes = load(tmp_path, "pets", penalties="penalties.csv")
    assert dataset.schema.image == ImageLayout(28, 28, 3, 2, value_range=(0, 255))
    assert dataset.schema.classes == ("cat", "dog")
    assert dataset.schema.penalties == ((0, 50), (9, 0))
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (12, 4, 4)
    assert "Resized 2 images" in str(dataset.notes)
    assert "Left out 1 " in str(dataset.notes) and "notes.txt" not in str(notes)
    names, values = encode_images(dataset.schema, folder)
    assert names[0] == "cat/0.png"
    assert (values[dataset.test.ids] == dataset.test.values).all()


@pytest.mark.parametrize(
    ("folders", "sizes"),
    [(("Train", "valid", "test"), (10, 10, 10)), (("train", "val"), (8, 2, 10))],
)
def test_official_split_folders_are_kept(tmp_path, folders, sizes):
    for seed, name in enumerate(folders):
        write_classes(tmp_path / "set" / name, seed=seed)
    dataset, _ = load(tmp_path, "set")
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == sizes


def test_a_class_may_be_called_train(tmp_path):
    write_classes(tmp_path / "set", classes=("bus", "train"))
    assert load(tmp_path, "set")[0].schema.classes == ("bus", "train")


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_an_unreadable_file_is_named(tmp_path, kept_bytes):
    write_classes(tmp_path / "set")
    broken = tmp_path / "set" / "dog" / "3.png"
    broken.write_bytes(broken.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=r"dog.3\.png cannot be read"):
        load(tmp_path, "set")


def test_folders_that_give_no_classes_are_explained(tmp_path):
    write_classes(tmp_path / "set", classes=("cat",))
    with pytest.raises(InputError, match="must have 2 to 200 classes, but has 1"):
        load(tmp_path, "set")
    with pytest.raises(InputError, match=r"0\.png is in no class's folder"):
        load(tmp_path, "set/cat")


def test_further_frames_are_refused_unless_a_stored_policy_dropped_them_too(tmp_path):
    write_classes(tmp_path / "set")
    schema = load(tmp_path, "set")[0].schema
    first, second = (Image.fromarray(noise(8, 8, seed=seed)) for seed in (1, 2))
    first.save(stack := tmp_path / "set/dog/stack.tif", save_all=True, append_images=[second])
    for read in (lambda: load(tmp_path, "set"), lambda: encode_images(schema, stack)):
        with pytest.raises(InputError, match=r"stack\.tif.*frames"):
            read()
    stored = replace(schema, image=replace(schema.image, value_range=None))
    assert (encode_images(stored, stack)[1].reshape(8, 8, 3)[..., 0] == first).all()


def test_new_images_are_read_without_the_libraries_for_training():
    """An image policy's MLflow model does not ask for them."""
    script = """
import sys
sys.modules |= dict.fromkeys(["pooch", "requests", "sklearn"])
import numpy
from afa.core.layouts import ImageLayout
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.running.forms import ImageForm
features = tuple(Feature(name, (name,)) for name in ("r0c0", "r0c1"))
schema = Schema("class", (0, 1), features, 1, image=ImageLayout(1, 2, 1, 1))
print(ImageForm(schema).read(numpy.array([[[3, 4]]]), ())[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[3 4]]\n"


@pytest.mark.parametrize(("side", "patch"), [(8, 1), (28, 2), (32, 2), (64, 4), (97, 7), (224, 16)])
def test_the_default_patch(side, patch):
    assert default_patch(side, side) == patch


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(3, 40), st.integers(4, 40), st.integers(0, 2), st.integers(0, 3))
def test_resizing_keeps_each_patch_to_its_own_pixels(height, width, row, column):
    layout = ImageLayout(12, 16, 3, 4)
    image, other = noise(height, width, 3), noise(height, width, 3, seed=1)
    cell = np.s_[
        row * height // 3 : (row + 1) * height // 3, column * width // 4 : (column + 1) * width // 4
    ]
    other[cell] = image[cell]
    first, second = (fit_image(x, layout).reshape(12, -1) for x in (image, other))
    assert np.flatnonzero((first == second).all(axis=1)).tolist() == [4 * row + column]


Y, X = np.mgrid[-4:5, -4:5]


@pytest.mark.parametrize(
    ("first", "second", "views"),
    [
        (X**2 + Y**2 < 5, X**2 + Y**2 < 14, 8),  # small and large discs
        (Y < 0, Y > 0, 2),
        (X < 0, X > 0, 1),
        ((X + Y) % 4 < 2, (X - Y) % 4 < 2, 1),  # stripes of opposite slant
    ],
)
def test_views_are_used_only_where_they_keep_the_class(first, second, views):
    labels, layout = np.arange(200) % 2, ImageLayout(9, 9, 1, 1)
    images = 150 * np.stack([first, second])[labels] + noise(200, 9, 9) // 3
    assert detect_views(layout, dataset_of(layout, images, labels, 2).train) == views


@pytest.mark.parametrize(("blur", "pixels"), [(3, 1), (0, 0)])
def test_only_smooth_images_are_shifted(blur, pixels):
    noise = np.random.default_rng(0).normal(size=(40, 24, 24, 1))
    images = gaussian_filter(noise, (0, blur, blur, 0))
    layout = ImageLayout(24, 24, 1, 2)
    values = layout.flatten((128 + 30 * images / images.std()).clip(0, 255).astype(np.uint8))
    assert detect_shift(layout, Cases(np.arange(40), values, np.zeros(40, int))) == pixels
    shifted = layout.unflatten(values[0][layout.shift_sources(1)])
    np.testing.assert_array_equal(shifted[1][:, 1:], shifted[0][:, :-1])
