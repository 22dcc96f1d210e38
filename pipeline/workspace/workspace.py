"""A workspace: a folder with `params.yaml`, `dvc.yaml` and, under `data/`, every artifact.

A finished cell leaves a receipt, the hashes of all its artifacts, which the last stages depend on.
Hashes equal those in `dvc.lock`, and what has not been touched is not read again.
"""

import hashlib
import json
import os
import shutil
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from afa.core.errors import InputError
from pipeline.system.outputs import Outputs, remove, write_whole
from pipeline.workspace import GRAPH_FILE, STATE
from pipeline.workspace.cell import Cell
from pipeline.workspace.params import PARAMS_FILE, Params, load_params, parse_yaml

_md5 = partial(hashlib.md5, usedforsecurity=False)
RECEIPTS = ".receipts"
Curve = list[dict[str, Any]]  # rows, by amount spent


class Workspace:
    def __init__(self, root: Path, stage: str = "stage") -> None:
        self.root = root.resolve()
        self.data = self.root / "data"
        self.state = self.root / STATE
        self.params_file = self.root / PARAMS_FILE
        self.outputs = Outputs(self.data / f".partial-{stage}", self.data)
        if not self.params_file.is_file():
            raise InputError(f"{self.root} has no {PARAMS_FILE}; make a workspace with `afa init`")

    @cached_property
    def params(self) -> Params:
        return load_params(self.params_file)

    def cells(self) -> list[Cell]:
        """From the params, never from the disk, where a shrunken matrix leaves old outputs."""
        params = self.params
        return [
            Cell(self.root, params, name, seed) for name in params.datasets for seed in params.seeds
        ]

    def output(self, name: str) -> Path:
        """Where to write `data / name`, which appears when the stage succeeds."""
        return self.outputs.path(name)


@dataclass(frozen=True)
class Node:
    """Paths are relative to the workspace; params are dotted keys."""

    deps: list[str]
    params: list[str]
    outs: list[str]


def node(cell: Cell, stage: str) -> Node:
    definition = _definitions(cell.root)[stage]

    def listed(*keys: str) -> list[str]:
        entries = [entry for key in keys for entry in definition.get(key, [])]
        names = [entry if isinstance(entry, str) else next(iter(entry)) for entry in entries]
        return [
            name.replace("${item.dataset}", cell.name).replace("${item.seed}", str(cell.seed))
            for name in names
        ]

    return Node(listed("deps"), listed("params"), listed("outs", "metrics", "plots"))


def lineage(cell: Cell, stage: str) -> list[Node]:
    """The stage and the cell's stages upstream of it."""
    nodes, needed = [], set(node(cell, stage).outs)
    for name in reversed(_definitions(cell.root)):  # the file lists a stage after those it needs
        candidate = node(cell, name)
        if needed.intersection(candidate.outs):
            nodes.append(candidate)
            needed.update(candidate.deps)
    return nodes


@cache
def _definitions(root: Path) -> dict[str, Any]:
    return parse_yaml((root / GRAPH_FILE).read_bytes(), GRAPH_FILE)["stages"]


def receipt_file(cell: Cell) -> Path:
    return cell.root / "data" / RECEIPTS / f"{cell.name}-{cell.seed}.json"


def write_receipt(cell: Cell) -> None:
    paths = [cell.root / out for node in lineage(cell, "evaluate") for out in node.outs]
    digests = {p.name: path_digest(p, cell.root) for p in paths if p.parent == cell.folder}
    write_whole(receipt_file(cell), json.dumps(digests, indent=1, sort_keys=True))


def read_receipt(cell: Cell) -> dict[str, str]:
    return json.loads(receipt_file(cell).read_text(encoding="utf-8"))


def keep_policy(cell: Cell) -> None:
    """Point `policies/<dataset>/seed-<n>` at a copy of the cell's policy, if that is intact.

    DVC deletes the original before it evaluates again. A link can be replaced in one step.
    """
    try:
        digest = read_receipt(cell)["policy"]
        if path_digest(cell.folder / "policy", cell.root) != digest:
            return
    except (FileNotFoundError, ValueError, KeyError):
        return
    link = cell.root / "policies" / str(cell)
    copy = link.with_name(f".{link.name}.{digest[:12]}")
    if link.resolve() == copy.resolve() and copy.is_dir():
        return
    remove(copy)
    shutil.copytree(cell.folder / "policy", copy)
    new_link = link.with_name(f".{link.name}.link")
    remove(new_link)
    new_link.symlink_to(copy.name)
    if not link.is_symlink():
        remove(link)  # copying a workspace can turn a link into a folder
    new_link.replace(link)
    for old in set(link.parent.glob(f".{link.name}.*")) - {copy}:
        remove(old)


def results_file(workspace: Workspace, experiment: str) -> Path:
    return workspace.data / "budgeted" / f"{experiment}.parquet"


def read_curves(path: Path) -> dict[str, dict[str, Curve]]:
    """By panel, then by policy."""
    import pyarrow.parquet as pq  # slow to import, and every command needs this module

    panels: dict[str, dict[str, Curve]] = {}
    for row in pq.read_table(path).to_pylist():
        panels.setdefault(row["panel"], {}).setdefault(row["policy"], []).append(row)
    return panels


def digest_of(value: Any) -> str:
    return _md5(json.dumps(value, sort_keys=True).encode()).hexdigest()


def path_digest(path: Path, root: Path) -> str:
    """Of a file or a folder. `root` is the workspace that remembers it."""
    files = _files_under(path) if path.is_dir() else [path]
    stats = [(str(file), file.stat()) for file in files]
    untouched = digest_of([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
    memo = root / STATE / "digests" / digest_of(str(path))
    seen, _, digest = (memo.read_text() if memo.exists() else "").partition(" ")
    if seen != untouched:
        digest = _folder_digest(path, files) if path.is_dir() else file_digest(path)
        write_whole(memo, f"{untouched} {digest}")
    return digest


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, _md5).hexdigest()


def _files_under(folder: Path) -> list[Path]:
    walk = os.walk(folder, followlinks=True)
    return sorted((Path(parent, name) for parent, _, names in walk for name in names), key=str)


def _folder_digest(folder: Path, files: list[Path]) -> str:
    listing = [{"md5": file_digest(f), "relpath": f.relative_to(folder).as_posix()} for f in files]
    return digest_of(listing) + ".dir"
