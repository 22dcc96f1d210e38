import os

import pytest

from afa.core.errors import InputError
from afa.core.privacy import withheld
from pipeline.system.outputs import checked_output, write_whole
from tests.pipeline.serving.helpers import ward_policy


def test_the_strictest_input_counts_also_within_a_folder(tmp_path, monkeypatch):
    (images := tmp_path / "images" / "ill").mkdir(parents=True)
    for path, mode in ((images / "a.png", 0o644), (images / ".notes", 0o600)):
        path.touch()
        path.chmod(mode)
    for folder in (images, images.parent):
        folder.chmod(0o755)
    sources = [images.parent, tmp_path / "absent.csv", None]
    assert withheld(sources) == 0
    (images / "a.png").chmod(0o640)
    assert withheld(sources) == 0o007
    monkeypatch.setattr(os, "getegid", lambda: images.stat().st_gid + 1)
    assert withheld(sources) == 0o077


def test_a_replaced_file_stays_private(tmp_path):
    (path := tmp_path / "ledger.json").touch(0o600)
    write_whole(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_output_may_lie_among_images_but_is_no_part_of_a_table(tmp_path):
    assert checked_output(tmp_path / "out.csv", [tmp_path], bool) == tmp_path / "out.csv"
    with pytest.raises(InputError, match="--out"):
        checked_output(tmp_path / "out.parquet", [tmp_path], bool)


@pytest.mark.parametrize("name", ["mine", "nodir/../mine"])
def test_a_policy_replaces_no_other_policy_json(tmp_path, name):
    write_whole(mine := tmp_path / "mine/policy.json", "{}")
    with pytest.raises(InputError, match="mine"):
        ward_policy().save(tmp_path / name)
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "{}"
