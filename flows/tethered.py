"""`python -m flows.tethered MODULE …` is `python -m MODULE …` that ends when its parent does."""

import gc
import os
import runpy
import sys

from pipeline.processes import SUPERVISOR, exit_with_supervisors

# Imports make millions of objects that live to the end, and Python's 700 keeps revisiting them.
OBJECTS_PER_COLLECTION = 100_000


def tethered(module: str) -> list[str]:
    return [sys.executable, "-P", "-u", "-m", "flows.tethered", module]


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    exit_with_supervisors()
    os.environ[SUPERVISOR] = str(os.getppid())
    del sys.argv[0]
    try:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    finally:
        gc.freeze()  # spares the collections at exit
