"""What `dvc.yaml` says about a stage."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.workspace.cell import Cell
from pipeline.workspace.params import parse_yaml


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
    return parse_yaml((root / "dvc.yaml").read_bytes(), "dvc.yaml")["stages"]
