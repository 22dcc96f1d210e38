"""Turning what a user can act on, such as a full disk, into one message and an exit code."""

import errno
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from afa.core.errors import InputError

MEGABYTE = 2**20
NO_ROOM_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
SQLITE_NO_ROOM = "database or disk is full"
NO_ROOM = re.compile("|".join([*map(os.strerror, NO_ROOM_NUMBERS), SQLITE_NO_ROOM]))


class Exit(IntEnum):
    """74 and 75 are as in sysexits.h."""

    FAILED = 1
    BAD_INPUT = 2
    DISK = 74
    TEMPORARY = 75  # the only one that is worth a retry
    INTERRUPTED = 130


class TemporaryError(Exception):
    """A download or a server failed; the same command may work later."""


def exit_code(action: Callable[[], int | None]) -> int:
    """Run `action`. Anything unexpected is a bug, and keeps its traceback."""
    try:
        return action() or 0
    except InputError as error:
        return _report(str(error), Exit.BAD_INPUT)
    except TemporaryError as error:
        return _report(str(error), Exit.TEMPORARY)
    except OSError as error:
        return _report(describe(error), Exit.DISK)
    except KeyboardInterrupt:
        return _report("interrupted", Exit.INTERRUPTED)


def describe(error: Exception) -> str:
    """Its message, without the number that Python puts before an OSError's."""
    if not isinstance(error, OSError):
        return str(error)
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}"


def _report(message: str, code: Exit) -> int:
    print(f"afa: {message}", file=sys.stderr, flush=True)
    return code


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
