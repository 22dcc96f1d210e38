"""The `afa` command. Only the module of the command that is asked for gets imported."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from afa.core.errors import needs_full_install
from pipeline.system.failures import exit_code
from pipeline.system.terminal import (
    escape_unprintable_text,
    let_ctrl_c_end_waits,
    restart_in_utf8_if_ascii,
    show_warnings_plainly,
    switch_off_telemetry,
    write_each_line_at_once,
)

COMMANDS = {
    "init": "make a workspace for a preset or for your own data",
    "run": "train and evaluate whatever is out of date",
    "predict": "run a saved policy on a file of cases",
    "evaluate": "check a saved policy on a table whose outcomes are known",
    "protocol": "draw a saved policy as a flowchart on one printed page",
    "ask": "work through one case in the terminal",
    "serve": "serve a saved policy as a web page and a JSON route",
    "ui": "open the workspace's MLflow",
    "schedule": "serve the Prefect deployments",
    "worker": "join a Prefect work pool",
    "budgeted": "exact trees, coins and budgeted learning",
}
# What the light install lacks. Children import these, so a command would find out too late.
NEEDS = {
    "init": ("torch", "dvc"),
    "run": ("torch", "dvc", "mlflow"),
    "ui": ("mlflow",),
    "schedule": ("torch", "dvc", "mlflow", "prefect"),
    "worker": ("torch", "dvc", "prefect"),
}
# Layers above this one name their commands' modules as entry points, in pyproject.toml.
ENTRY_POINTS = "afa.commands"


class _Parser(argparse.ArgumentParser):
    """Refuses abbreviated flags, which a later release's new flag could make ambiguous."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # this process is the command, and not a caller's
        restart_in_utf8_if_ascii()
        escape_unprintable_text()
        write_each_line_at_once()
        show_warnings_plainly()
    switch_off_telemetry()
    os.umask(umask := os.umask(0o077))
    try:
        return exit_code(lambda: _run(list(sys.argv[1:] if argv is None else argv) or ["--help"]))
    finally:
        os.umask(umask)  # a command narrows it for private inputs


def _run(words: list[str]) -> int | None:
    with needs_full_install(f"afa {words[0]}"):
        if not {"-h", "--help"} & set(words):
            _require(NEEDS.get(words[0], ()))
        arguments = _parse(words)
        let_ctrl_c_end_waits()
        return arguments._run(arguments)


def _require(libraries: Sequence[str]) -> None:
    for library in libraries:
        if find_spec(library) is None:
            raise ModuleNotFoundError(name=library)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="afa", description="Buy the tests worth their price, within a hard budget."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = _command_module(name)
            module.add_arguments(command)
            command.set_defaults(_run=module.run)
    arguments = parser.parse_args(words)
    for key, value in vars(arguments).items():
        if isinstance(value, Path):
            # A shell leaves the ~ of --out=~/x alone. Unlike Path's, this one passes ~$x.xlsx.
            setattr(arguments, key, Path(os.path.expanduser(value)))  # noqa: PTH111
    return arguments


def _command_module(name: str) -> ModuleType:
    for entry in metadata.distribution("afa").entry_points.select(group=ENTRY_POINTS, name=name):
        return entry.load()
    return import_module(f"pipeline.commands.{name}")


if __name__ == "__main__":
    sys.exit(main())
