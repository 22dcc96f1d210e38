import errno
import sqlite3

import pytest

from afa.core.errors import InputError
from pipeline.system import failures
from pipeline.system.failures import Exit, TemporaryError, exit_code

NO_SPACE = "No space left on device"


def fail_writing(path, error):
    with failures.naming_full_disk(path):
        raise error


@pytest.mark.parametrize(
    ("error", "free"),
    [
        (OSError(errno.ENOSPC, NO_SPACE), 10**9),
        (RuntimeError(f"underlying IO error: {NO_SPACE} (os error 28)"), 10**9),
        (sqlite3.OperationalError("database or disk is full"), 10**9),
        (RuntimeError("unexpected pos 64 vs 0"), 0),  # torch's
    ],
)
def test_a_full_disk_is_one_line_with_the_path(tmp_path, monkeypatch, capsys, error, free):
    monkeypatch.setattr(failures, "free_bytes", lambda _: free)
    assert exit_code(lambda: fail_writing(tmp_path / "out", error)) == Exit.DISK
    assert capsys.readouterr().err == f"afa: {tmp_path / 'out'}: {NO_SPACE}\n"


@pytest.mark.parametrize(
    "error", [KeyError("a bug"), InputError(NO_SPACE), TemporaryError(f"server: {NO_SPACE}")]
)
def test_other_errors_stay_as_they_are(tmp_path, error):
    with pytest.raises(type(error)):
        fail_writing(tmp_path / "not/yet/there", error)
