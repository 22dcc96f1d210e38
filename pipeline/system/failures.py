"""Turning what a user can act on into one message and an exit code."""

import sys
from collections.abc import Callable
from enum import IntEnum

from afa.core.errors import InputError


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
