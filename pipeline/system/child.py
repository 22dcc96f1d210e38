"""Run with `PARENT MODULE …`, this is `python -m MODULE …` that ends when PARENT does."""

import os
import runpy
import sys

from pipeline.system.processes import SUPERVISOR, exit_with_supervisors


def child_command(module: str) -> list[str]:
    """The child is told this process's id, as it may be an orphan by the time it could ask."""
    return [sys.executable, "-P", "-u", "-m", __name__, str(os.getpid()), module]


if __name__ == "__main__":
    _, os.environ[SUPERVISOR], *sys.argv = sys.argv
    exit_with_supervisors()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
