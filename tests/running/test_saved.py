import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from afa.core.errors import InputError
from afa.policy import Policy, method_of
from afa.saved import load
from tests.pipeline.serving.helpers import CHART, work_through

FILES = ["arrays.safetensors", "parts.json", "policy.json", "schema.json"]


def edit_manifest(folder, **changes):
    manifest = json.loads((folder / "policy.json").read_text())
    (folder / "policy.json").write_text(json.dumps(manifest | changes))


def test_a_policy_survives_saving_with_its_confidence(policy, tmp_path):
    stopping = Policy(method_of(policy).stopping(level=0.9), policy.name)
    stopping.save(str(tmp_path / "new" / "my policy"))
    loaded = load(str(tmp_path / "new" / "my policy"))
    assert work_through(loaded.start(), CHART).steps == work_through(stopping.start(), CHART).steps
    assert work_through(loaded.start(), CHART).spent == 12.2
    assert work_through(loaded.start(confidence=1), CHART).spent == 27.2


@pytest.mark.parametrize("file", FILES)
def test_a_truncated_or_missing_file_is_named(folder, file):
    (folder / file).write_bytes((folder / file).read_bytes()[:-3])
    with pytest.raises(InputError, match=f"damaged: {file}"):
        load(folder)
    (folder / file).unlink()
    with pytest.raises(InputError, match=file):
        load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    edit_manifest(folder, format=99, sha256=None)
    with pytest.raises(InputError, match=r"format 99.*upgrade afa"):
        load(folder)


def test_an_unknown_part_is_named(folder):
    parts = (folder / "parts.json").read_bytes().replace(b"handmade_router", b"future_router")
    (folder / "parts.json").write_bytes(parts)
    checksums = json.loads((folder / "policy.json").read_text())["sha256"]
    edit_manifest(folder, sha256=checksums | {"parts.json": hashlib.sha256(parts).hexdigest()})
    with pytest.raises(InputError, match="future_router"):
        load(folder)


def test_a_wrong_path_is_explained(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        load(tmp_path / "absent")


def test_saving_replaces_a_policy_and_keeps_the_users_files(policy, folder):
    (folder / "notes.txt").write_text("mine")
    Policy(method_of(policy), "refined").save(folder)
    assert load(folder).name == "refined" and (folder / "notes.txt").read_text() == "mine"


def test_saving_refuses_a_folder_that_is_not_a_policy(policy, tmp_path):
    (tmp_path / "schema.json").write_text("mine")
    for target in (tmp_path, tmp_path / "schema.json"):
        with pytest.raises(InputError):
            policy.save(target)
    assert (tmp_path / "schema.json").read_text() == "mine"


def test_a_failed_save_leaves_the_old_policy(policy, folder, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("[")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        Policy(method_of(policy), "refined").save(folder)
    assert load(folder).name == "stage2" and list(folder.parent.iterdir()) == [folder]


def test_a_reader_gets_the_old_policy_or_the_new_one_during_saves(policy, folder):
    versions = {
        level: Policy(method_of(policy).stopping(level=level), str(level)) for level in (0.8, 0.9)
    }
    versions[0.8].save(folder)
    with ThreadPoolExecutor(2) as pool:
        saves = [pool.submit(one.save, folder) for _ in range(40) for one in versions.values()]
        while not saves[-1].done():
            loaded = load(folder)
            assert loaded.name == str(method_of(loaded).stop.level)
    assert [save.result() for save in saves] == [None] * 80
    assert load(folder).name in ("0.8", "0.9")
