"""Run with `PARENT MODULE …`, this is `python -m MODULE …` that ends when PARENT does."""

import gc
import os
import runpy
import sys

from pipeline.system.processes import SUPERVISOR, exit_with_supervisors

# Imports make millions of objects that live to the end, and Python's 700 keeps revisiting them.
OBJECTS_PER_COLLECTION = 100_000


def tethered(module: str) -> list[str]:
    """The child is told this process's id, as it may be an orphan by the time it could ask."""
    return [sys.executable, "-P", "-u", "-m", __name__, str(os.getpid()), module]


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    _, os.environ[SUPERVISOR], *sys.argv = sys.argv
    exit_with_supervisors()
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        gc.freeze()  # spares the collections at exit
