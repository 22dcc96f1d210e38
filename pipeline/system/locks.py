"""Taking turns. The system releases a lock however its holder ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def in_turn(path: Path, before_waiting: Callable[[], object]) -> Iterator[None]:
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        before_waiting()
        held = lock.acquire()
    with held:
        yield
