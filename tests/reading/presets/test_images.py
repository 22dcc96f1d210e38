"""The libraries' own loaders run here, on generated files served from loopback."""

import gzip
import hashlib
import pickle
import shutil

import medmnist
import numpy as np
import pytest
from torchvision.datasets import CIFAR100, FashionMNIST

from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.reading.presets.catalog import IMAGE_PRESETS
from afa.reading.presets.download import DownloadError
from afa.reading.presets.image_libraries import FASHION_MD5
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset
from tests.reading.images.test_sources import arrays, noise, write_classes


def load(root, preset):
    return load_dataset(DatasetSpec(preset=preset), 0, root, root / "cache")


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def test_every_single_label_2d_medmnist_set_is_a_preset():
    suitable = {
        name
        for name, info in medmnist.INFO.items()
        if not name.endswith("3d") and "multi-label" not in info["task"]
    }
    assert suitable == {name for name, p in IMAGE_PRESETS.items() if p.library == "medmnist"}


def test_digits(tmp_path):
    dataset, _ = load(tmp_path, "digits")
    assert dataset.schema.image == ImageLayout(8, 8, 1, 1, value_range=(0, 255))
    assert len(dataset.train) + len(dataset.validation) + len(dataset.test) == 1797
    assert dataset.train.values.max() == 255


def test_medmnist_is_downloaded_checked_and_kept(tmp_path, site, monkeypatch):
    folder, address = site
    file, info = folder / "breastmnist.npz", medmnist.INFO["breastmnist"]
    np.savez(file, **arrays((28, 28)))
    whole = file.read_bytes()
    monkeypatch.setitem(info, "url", f"{address}/{file.name}")
    monkeypatch.setitem(info, "MD5", md5(file))

    file.write_bytes(whole[:500])
    with pytest.raises(DownloadError, match=r"save it as .*breastmnist.breastmnist\.npz"):
        load(tmp_path, "breastmnist")
    file.write_bytes(whole)
    load(tmp_path, "breastmnist")
    file.unlink()
    dataset, _ = load(tmp_path, "breastmnist")
    assert dataset.schema.classes == ("malignant", "normal, benign")
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (20, 6, 4)

    (tmp_path / "given" / "breastmnist").mkdir(parents=True)
    (tmp_path / "given" / "breastmnist" / file.name).write_bytes(whole[:500])
    with pytest.raises(InputError, match="damaged or not the official file"):
        load(tmp_path, "breastmnist")


def test_cifar_keeps_its_official_test_images(tmp_path, site, monkeypatch):
    folder, address = site
    inside = tmp_path / CIFAR100.base_folder
    inside.mkdir()
    pixels = noise(10, 3, 32, 32)
    batch = {"data": pixels.reshape(10, -1), "fine_labels": [0, 1] * 5}
    contents = {"train": batch, "test": batch, "meta": {"fine_label_names": ["apple", "bee"]}}
    for name, content in contents.items():
        (inside / name).write_bytes(pickle.dumps(content))
    shutil.make_archive(folder / "cifar", "gztar", tmp_path, inside.name)
    for name in ("train", "test"):
        monkeypatch.setattr(CIFAR100, f"{name}_list", [[name, md5(inside / name)]])
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(inside / "meta"))
    monkeypatch.setattr(CIFAR100, "url", f"{address}/cifar.tar.gz")
    monkeypatch.setattr(CIFAR100, "tgz_md5", md5(folder / "cifar.tar.gz"))
    dataset, _ = load(tmp_path, "cifar100")
    assert dataset.schema.classes == ("apple", "bee")
    assert dataset.schema.image.grid == (8, 8)
    assert (
        dataset.schema.image.unflatten(dataset.test.values) == pixels.transpose(0, 2, 3, 1)
    ).all()


def test_fashion_mnist_is_known_by_its_contents_however_it_is_packed(tmp_path, site, monkeypatch):
    folder, address = site
    pixels, contents = noise(10, 28, 28), {}
    for stem in FASHION_MD5:
        images = "images" in stem
        contents[stem] = bytes(16) + pixels.tobytes() if images else bytes(8) + bytes([1, 8] * 5)
        (folder / f"{stem}.gz").write_bytes(gzip.compress(contents[stem]))
        monkeypatch.setitem(FASHION_MD5, stem, hashlib.md5(contents[stem]).hexdigest())
    monkeypatch.setattr(FashionMNIST, "mirrors", [f"{address}/"])
    monkeypatch.setattr(FashionMNIST, "resources", [(f.name, md5(f)) for f in folder.iterdir()])
    downloaded, _ = load(tmp_path, "fashion_mnist")
    assert downloaded.schema.classes == ("Trouser", "Bag")
    assert (downloaded.schema.image.unflatten(downloaded.test.values)[..., 0] == pixels).all()

    given = tmp_path / "given" / "fashion_mnist"
    given.mkdir(parents=True)
    (first, unpacked), *others = contents.items()
    (given / first).write_bytes(unpacked)
    for stem, content in others:
        (given / f"{stem}.gz").write_bytes(gzip.compress(content, compresslevel=1))
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(FashionMNIST, "mirrors", [f"{address}/gone/"])
    assert (load(tmp_path, "fashion_mnist")[0].test.values == downloaded.test.values).all()
    (given / first).write_bytes(unpacked[:-1])
    with pytest.raises(InputError, match=f"{first} is not the official file"):
        load(tmp_path, "fashion_mnist")
    (given / first).rename(given / f"{first}.gz")
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path, "fashion_mnist")


def test_imagenette_is_unpacked_from_afa_data(tmp_path, site):
    for split in ("train", "val"):
        write_classes(tmp_path / "imagenette2" / split, classes=("n01440764", "n03445777"))
    for path in list(tmp_path.glob("imagenette2/*/*/*.png")):
        path.rename(path.with_suffix(".JPEG"))
    archive = shutil.make_archive(tmp_path / "given/imagenette/a", "gztar", tmp_path, "imagenette2")
    shutil.move(archive, tmp_path / "given/imagenette/imagenette2.tgz")
    dataset, notes = load(tmp_path, "imagenette")
    assert dataset.schema.classes == ("golf ball", "tench")
    assert dataset.schema.image == ImageLayout(224, 224, 3, 16, views=2, value_range=(0, 255))
    assert (len(dataset.train), len(dataset.validation), len(dataset.test)) == (8, 2, 10)
    assert any("not the official" in note for note in notes)
