"""The `afa` command. Only the module of the command that is asked for gets imported."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from afa.core.errors import needs_full_install
from pipeline.system.failures import exit_code
from pipeline.system.terminal import (
    let_ctrl_c_end_waits,
    restart_in_utf8_if_ascii,
    set_up_streams,
    switch_off_telemetry,
)


class Command(NamedTuple):
    summary: str
    code: str | None  # in `pipeline.commands`: a module or class with `add_arguments` and `run`
    # What the light install lacks. Children import these, so a command would find out too late.
    needs: tuple[str, ...] = ()


TRAINING = ("torch", "dvc")
COMMANDS = {
    "init": Command("make a workspace for a preset or for your own data", "init", TRAINING),
    "run": Command("train and test what is out of date", "workspace:Run", (*TRAINING, "mlflow")),
    "predict": Command("run a saved policy on a file of cases", "policy:Predict"),
    "evaluate": Command(
        "check a saved policy on new cases, with or without outcomes", "policy:Evaluate"
    ),
    "recalibrate": Command("fit a saved policy to a new site or year", "recalibrate"),
    "protocol": Command("draw a saved policy as a flowchart on one printed page", "protocol"),
    "ask": Command("work through one case in the terminal", "policy:Ask"),
    "serve": Command("serve a saved policy as a web page and a JSON route", "policy:Serve"),
    "ui": Command("open the workspace's MLflow", "workspace:Ui", ("mlflow",)),
    "schedule": Command("serve the Prefect deployments", None, (*TRAINING, "mlflow", "prefect")),
    "worker": Command("join a Prefect work pool", None, (*TRAINING, "prefect")),
    "budgeted": Command("exact trees, coins and budgeted learning", "budgeted"),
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
        set_up_streams()
    switch_off_telemetry()
    os.umask(umask := os.umask(0o077))
    try:
        return exit_code(lambda: _run(list(sys.argv[1:] if argv is None else argv) or ["--help"]))
    finally:
        os.umask(umask)  # a command narrows it for private inputs


def _run(words: list[str]) -> int | None:
    with needs_full_install(f"afa {words[0]}"):
        if words[0] in COMMANDS and not {"-h", "--help"} & set(words):
            for library in COMMANDS[words[0]].needs:
                if find_spec(library) is None:
                    raise ModuleNotFoundError(name=library)
        arguments = _parse(words)
        let_ctrl_c_end_waits()
        return arguments._run(arguments)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="afa", description="Buy the tests worth their price, within a hard budget."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.summary, description=command.summary)
        if words[0] != name:
            continue
        if command.code:
            code = resolve_name(f"pipeline.commands.{command.code}")
        else:
            code = metadata.distribution("afa").entry_points.select(group=ENTRY_POINTS)[name].load()
        code.add_arguments(own)
        own.set_defaults(_run=code.run)
    arguments = parser.parse_args(words)
    for key, value in vars(arguments).items():
        if isinstance(value, Path):
            # A shell leaves the ~ of --out=~/x alone. Unlike Path's, this one passes ~$x.xlsx.
            setattr(arguments, key, Path(os.path.expanduser(value)))  # noqa: PTH111
    return arguments


if __name__ == "__main__":
    sys.exit(main())
