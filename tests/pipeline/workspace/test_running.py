"""afa's reading of what DVC prints, on a pipeline of shell commands."""

import json
import subprocess
import sys

import pytest

from pipeline.system.failures import Exit
from pipeline.workspace.running import drop_damaged_objects, reproduce
from pipeline.workspace.workspace import file_digest
from tests.pipeline.sandbox import file_size_limit

REPRODUCE = """
from pathlib import Path
from pipeline.system.failures import exit_code
from pipeline.workspace.running import reproduce
raise SystemExit(exit_code(lambda: reproduce(Path.cwd())))
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("DVC_GLOBAL_CONFIG_DIR", str(tmp_path / "global"))
    root = tmp_path / "study"
    (root / ".dvc").mkdir(parents=True)
    (root / ".dvc/config").write_text("[core]\nno_scm = true\ncheck_update = false\n")
    (root / "stage.sh").write_text('mkdir "$1" && echo "$1" > "$1/result"\n')
    return root


def write_stages(root, *names, **keys):
    stages = {n: {"cmd": f"sh stage.sh {n}", "deps": ["stage.sh"], "outs": [n]} for n in names}
    (root / "dvc.yaml").write_text(json.dumps({"stages": {n: stages[n] | keys for n in names}}))


def test_a_full_disk_under_dvc_keeps_the_lock_file_and_is_one_line(root):
    # There is room for one stage's entry, with this value in it, and not for two.
    (root / "params.yaml").write_text(f"long: {'x' * 150_000}\n")
    write_stages(root, "first", params=["long"])
    assert reproduce(root) == 0
    before = (root / "dvc.lock").read_bytes()

    write_stages(root, "first", "second", params=["long"])
    command, limit = [sys.executable, "-c", REPRODUCE], file_size_limit(250_000)
    full = subprocess.run(command, cwd=root, capture_output=True, text=True, preexec_fn=limit)

    assert "Running stage 'second'" in full.stdout and "lock file" not in full.stdout
    assert (full.returncode, full.stderr) == (Exit.DISK, f"afa: {root}: File too large\n")
    assert (root / "dvc.lock").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("dvc.lock", "schema: '2."),
        ("dvc.lock", "schema: '2.0'\nstages:\n  first:\n    cm"),
        (".dvc/tmp/rwlock", '{"write": {"fir'),
    ],
)
@pytest.mark.slow
def test_a_record_that_was_cut_short_is_rebuilt(root, name, text):
    write_stages(root, "first")
    (root / ".dvc/tmp").mkdir()
    (root / name).write_text(text)
    assert reproduce(root) == 0 and (root / "first/result").exists()


def test_damage_is_found_in_a_global_cache_and_other_projects_are_left_alone(root, tmp_path):
    (tmp_path / "global").mkdir()
    (tmp_path / "global/config").write_text("[cache]\ndir = ../common cache\n")
    objects = tmp_path / "common cache/files/md5"
    write_stages(root, "first")
    assert reproduce(root) == 0
    (root / "dvc.lock").unlink()  # the run cache alone names the output
    digest = file_digest(root / "first/result")
    ours, theirs = objects / digest[:2] / digest[2:], objects / "00" / ("0" * 30)
    drop_damaged_objects(root)

    ours.unlink()
    for file in (ours, theirs):
        file.parent.mkdir(exist_ok=True)
        file.write_text("damaged")
    drop_damaged_objects(root)

    assert not ours.exists() and theirs.exists()
