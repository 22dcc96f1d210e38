"""`afa init`: a new workspace, for presets or for the user's own data."""

import argparse
import re
import shlex
import tempfile
from pathlib import Path
from typing import Any

from afa.core.errors import InputError
from afa.reading.cells.spelling import Names
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.reading.spec import DatasetSpec
from pipeline.workspace.params import FILE_KEYS, PARAMS_FILE, render_params, validate_params

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
SEVERAL = {"action": "extend", "nargs": "+"}
# Each is a key of a data set, whose description is its help.
FLAGS: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN"},
    "budget": {"metavar": "N", "type": float},
    "mean_budget": {"metavar": "N", "type": float},
    "prices": {"metavar": "FILE", "type": Path},
    "penalties": {"metavar": "FILE", "type": Path},
    "ignore": {"metavar": "COLUMN", **SEVERAL},
    "allow": {"metavar": "COLUMN", **SEVERAL},
    "encoding": {"metavar": "NAME"},
    "group": {"metavar": "COLUMN"},
    "split_by": {"metavar": "COLUMN"},
    "compare": {"metavar": "COLUMN", **SEVERAL},
    "by": {"metavar": "COLUMN", **SEVERAL},
    "missing": {"metavar": "CODE", **SEVERAL},
    "empty": {"choices": ("not_ordered", "unavailable")},
    "positive": {"metavar": "CLASS"},
    "sensitivity": {"metavar": "P", "type": float},
    "rounds": {"metavar": "N", "type": int},
    "task": {"choices": ("classification", "regression")},
    "error_price": {"metavar": "N", "type": float},
    "width": {"metavar": "W", "type": float},
    "results": {"metavar": "FILE", "type": Path},
    "start": {"metavar": "COLUMN"},
    "at": {"metavar": "TIME", **SEVERAL},
    "window": {"metavar": "TIME"},
    "headings": {"metavar": "ROLE=COLUMN", **SEVERAL},
    "patch": {"metavar": "N", "type": int},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--dataset", metavar="NAME", action="append", help="a preset; repeatable")
    source.add_argument(
        "--data", metavar="PATH", type=Path, help="a table, an npz file or a folder of images"
    )
    parser.add_argument("--name", help="of the data set (default: the file's)")
    for key, form in FLAGS.items():
        description = str(DatasetSpec.model_fields[key].description).replace("%", "%%")
        parser.add_argument(f"--{key.replace('_', '-')}", help=description, **form)


def run(arguments: argparse.Namespace) -> None:
    from pipeline.workspace.creation import create_workspace, require_unused  # slow to import

    root = arguments.directory.resolve()
    require_unused(root)
    datasets = _datasets(arguments, root)
    params = validate_params({"datasets": datasets}, "init")
    for name, spec in params.datasets.items():
        if spec.input_files():
            _check_files(name, spec, root)
        elif preset := TABLE_PRESETS.get(str(spec.preset)):
            ignored = Names(spec.ignore)
            if caveat := preset.caveat([c for c in preset.follow_up if not ignored.find(c)]):
                print(f"Warning: {name}: {caveat}")
    create_workspace(root, render_params(datasets))
    print(f"Made a workspace in {root}; its settings are in {PARAMS_FILE}.")
    print(f"Next: afa run {shlex.quote(str(arguments.directory))}")


def _datasets(arguments: argparse.Namespace, root: Path) -> dict[str, dict[str, Any]]:
    given = {key: value for key, value in vars(arguments).items() if value is not None}
    spec = {key: given[key] for key in FLAGS if key in given}
    spec |= {key: _portable(given[key], root) for key in FILE_KEYS if key in given}
    if arguments.data:
        path = arguments.data.absolute()
        stem = (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).stem
        name = re.sub(r"[^\w-]+", "_", stem).strip("_-")[:64] or "data"
        return {given.get("name", name): spec}
    if "name" in given and len(arguments.dataset) > 1:
        raise InputError("--name can name only one data set")
    return {given.get("name", preset): {"preset": preset, **spec} for preset in arguments.dataset}


def _portable(path: Path, root: Path) -> str:
    """A file inside the workspace moves with it; any other stays where it is."""
    path = path.parent.resolve() / path.name  # a link such as latest.csv must stay one
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _check_files(name: str, spec: DatasetSpec, root: Path) -> None:
    """Read them now, so that a mistake shows before anything is written."""
    from afa.steps.ingest import read_dataset

    if spec.data and (root / "data" / name).is_relative_to(root / spec.data):
        raise InputError(
            f"the results would be written among the images, to {root / 'data' / name}; "
            "choose another folder for the workspace, or another --name"
        )
    with tempfile.TemporaryDirectory() as scratch:
        _, notes = read_dataset(spec, 0, root, Path(scratch))
    print(*notes, sep="\n")
