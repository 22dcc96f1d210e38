"""Recognising a full disk, which each library reports in an error of its own."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afa.core.errors import InputError
from pipeline.system.failures import TemporaryError

MEGABYTE = 2**20
NO_ROOM_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SQLITE_NO_ROOM = "database or disk is full"
NO_ROOM = re.compile("|".join([*map(os.strerror, NO_ROOM_NUMBERS), SQLITE_NO_ROOM]))


def no_room_error(path: Path, text: str = "") -> OSError:
    """With the reason that a library's message `text` gives, such as a quota."""
    number = next((n for n in NO_ROOM_NUMBERS if os.strerror(n) in text), errno.ENOSPC)
    return OSError(number, os.strerror(number), str(path))


def is_out_of_room(error: Exception, path: Path) -> bool:
    """Whether a full disk explains an error in writing `path`. torch's do not say so."""
    if isinstance(error, InputError):
        return False
    from_a_server = isinstance(error, TemporaryError)  # whose disk is not this one
    return bool(NO_ROOM.search(str(error)) and not from_a_server) or free_bytes(path) < MEGABYTE


def free_bytes(path: Path) -> int:
    """On the disk that holds `path`, or would."""
    existing = next(filter(os.path.exists, (path, *path.absolute().parents)))
    return shutil.disk_usage(existing).free


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Whatever error a full disk causes in the block becomes an OSError that names `path`."""
    try:
        yield
    except Exception as error:
        already_named = isinstance(error, OSError) and error.filename
        if not already_named and is_out_of_room(error, path):
            raise no_room_error(path, str(error)) from error
        raise


def require_room(folder: Path, megabytes: int) -> None:
    """By writing that much, since a quota does not show in the free space."""
    with naming_full_disk(folder), tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(megabytes):
            file.write(bytes(MEGABYTE))
