"""What passes between a run and its stages, around DVC, which exits with 255 on any failure."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FAILURE_FILE = "AFA_FAILURE_FILE"


@contextmanager
def stage_environment() -> Iterator[tuple[dict[str, str], Callable[[], int]]]:
    """The variables for stages, and a way to read the exit code of the one that failed, or 0."""
    with tempfile.NamedTemporaryFile("r", prefix="afa-failure-") as file:
        yield {"AFA_PYTHON": sys.executable, FAILURE_FILE: file.name}, lambda: int(file.read() or 0)


def record_failure(code: int) -> None:
    if path := os.environ.get(FAILURE_FILE):
        with suppress(OSError):
            Path(path).write_text(str(int(code)))
