"""Masks are no cases, and neither a patient nor a copy stands in two splits."""

from itertools import product

import numpy as np
import pytest
from PIL import Image

from afa.core.errors import InputError
from tests.reading.images.test_sources import arrays, load, noise, write_classes

CLASSES = ("cyst", "solid")


def save(path, seed, flat=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(8, 8, seed=seed)
    Image.fromarray(pixels // 128 * 255 if flat else pixels).resize(
        (32, 32), 0 if flat else 3
    ).save(path)


def write_patients(root, pattern, patients=range(12)):
    for patient, view in product(patients, range(4)):
        name = pattern.format(patient=f"{patient:02}", view=view)
        save(root / CLASSES[patient >= 6] / f"{name}.png", [patient, view])


def splits_of(dataset):
    return dataset.train, dataset.validation, dataset.test


@pytest.mark.parametrize(
    "pattern",
    [
        "miller{patient}/slice{view}",
        "images/{patient}/study{view}/1",
        "patient{patient}_{view}",
        "miller{patient}_slice{view}",
    ],
)
def test_each_patient_is_in_one_split(tmp_path, pattern):
    write_patients(tmp_path / "set", pattern)
    dataset, notes = load(tmp_path, "set")
    patients = [set(cases.ids // 4) for cases in splits_of(dataset)]
    assert sum(map(len, patients)) == 12 and sum(map(len, splits_of(dataset))) == 48
    assert len(set(dataset.test.groups)) == len(patients[2])
    assert dataset.notes and "miller" not in str([notes, dataset.notes])


def test_a_blank_slice_in_every_patient_does_not_make_them_one(tmp_path):
    write_patients(tmp_path / "set", "{patient}/{view}")
    for folder in tmp_path.glob("set/*/*"):
        Image.new("L", (32, 32)).save(folder / "9.png")
    dataset, _ = load(tmp_path, "set")
    assert len(dataset.test) and dataset.test.values.any(axis=1).all()


def test_too_few_subfolders_are_named_and_can_be_allowed(tmp_path):
    write_patients(tmp_path / "set", "site{view}/{patient}")
    for folder in tmp_path.glob("set/*/site[23]"):
        folder.rename(folder.with_name(f".{folder.name}"))
    with pytest.raises(InputError, match=r"'site0', 'site1'.*--allow patients"):
        load(tmp_path, "set")
    assert load(tmp_path, "set", allow=["patients"])[0].test.groups is None


def test_given_splits_are_kept_unless_they_share_a_patient(tmp_path):
    write_patients(tmp_path / "set/train", "p{patient}/{view}", range(1, 11))
    write_patients(tmp_path / "set/test", "p{patient}/{view}", (0, 11))
    train, validation, test = splits_of(load(tmp_path, "set")[0])
    assert len(test) == 8 and not set(train.ids // 4) & set(validation.ids // 4)
    save(tmp_path / "set/test/cyst/p03/9.png", 99)
    with pytest.raises(InputError, match="p03"):
        load(tmp_path, "set")


def test_an_npz_may_name_its_patients(tmp_path):
    patients = np.arange(48) // 4
    np.savez(
        tmp_path / "set.npz",
        train_images=noise(48, 8, 8),
        train_labels=patients % 2,
        train_patient_id=patients,
    )
    assert sum(len(set(c.ids // 4)) for c in splits_of(load(tmp_path, "set.npz")[0])) == 12


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("scan{}", "scan{}_mask"),
        ("images/scan{}", "masks/scan{}"),
        ("img_{}", "seg_{}"),
        ("scan ({})", "scan ({})_mask_1"),
        ("scan{}", "scan{}-outline"),
    ],
)
def test_masks_are_left_out(tmp_path, image, mask):
    for number, (name, flat) in product(range(20), ((image, False), (mask, True))):
        save(tmp_path / "set" / CLASSES[number % 2] / f"{name.format(number)}.png", number, flat)
    cases = splits_of(load(tmp_path, "set")[0])
    assert sum(map(len, cases)) == 20 and all(len(set(x)) > 2 for c in cases for x in c.values)
    assert sum(map(len, splits_of(load(tmp_path, "set", allow=["masks", "patients"])[0]))) == 40


def test_a_class_may_be_called_mask_but_may_not_hold_masks(tmp_path):
    for number in range(20):
        name = ("mask", "no_mask")[number % 2]
        save(tmp_path / f"set/{name}/{name}_{number}.png", number)
    assert sum(map(len, splits_of(load(tmp_path, "set")[0]))) == 20
    save(tmp_path / "set/masks/0.png", 0, flat=True)
    with pytest.raises(InputError, match="masks"):
        load(tmp_path, "set")


@pytest.mark.parametrize(
    ("suffix", "change"),
    [
        ("bmp", lambda image: image.convert("RGB")),
        ("png", lambda image: image.rotate(90)),
        ("jpg", lambda image: image),
        ("png", lambda image: image.resize((48, 48))),
    ],
)
def test_a_copy_of_a_training_image_leaves_a_given_test_split(tmp_path, suffix, change):
    for seed, (split, name, number) in enumerate(product(("train", "test"), CLASSES, range(5))):
        save(tmp_path / f"set/{split}/{name}/{number}.png", seed)
    before, _ = load(tmp_path, "set")
    change(Image.open(tmp_path / "set/train/solid/2.png")).save(
        tmp_path / f"set/test/solid/miller.{suffix}"
    )
    after, _ = load(tmp_path, "set")
    assert len(before.test) == 10 and np.array_equal(after.test.values, before.test.values)
    assert "copies" in str(after.notes) and "miller" not in str(after.notes)


def test_copies_in_an_npz_leave_both_held_out_splits(tmp_path):
    stored = arrays()
    stored["val_images"][4], stored["test_images"][0] = (
        stored["train_images"][7],
        stored["val_images"][0],
    )
    np.savez(tmp_path / "set.npz", **stored)
    assert tuple(map(len, splits_of(load(tmp_path, "set.npz")[0]))) == (20, 5, 3)


def test_without_given_splits_a_copy_follows_its_original(tmp_path):
    write_classes(tmp_path / "set", count=10)
    for path in list(tmp_path.glob("set/*/*")):
        path.with_stem(f"again{path.stem}").write_bytes(path.read_bytes())
    cases = splits_of(load(tmp_path, "set")[0])
    assert [len(c) for c in cases] == [24, 8, 8]
    assert [len(np.unique(c.values, axis=0)) for c in cases] == [12, 4, 4]
