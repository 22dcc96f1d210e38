"""Dividing a host's cores among its workers."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from joblib import cpu_count

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


@contextmanager
def counted_as_worker() -> Iterator[None]:
    """Each worker on a host holds a lock, which the system releases however its holder ends."""
    for number in count():
        with suppress(Timeout):
            held = FileLock(_lock_folder() / f"{number}.lock").acquire(blocking=False)
            break
    with held:
        yield


def share_of_cores() -> int:
    with FileLock(_lock_folder() / "counting"):  # testing a free lock takes it for a moment
        workers = sum(map(_is_taken, _lock_folder().glob("*.lock")))
    return max(1, cpu_count() // max(1, workers))


def _is_taken(path: Path) -> bool:
    with suppress(Timeout), FileLock(path, blocking=False):
        return False
    return True


def _lock_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"afa-workers-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
