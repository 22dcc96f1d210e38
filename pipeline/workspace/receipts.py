"""A finished cell's receipt: the hashes of all its artifacts, which the last stages depend on."""

import json
import shutil
from pathlib import Path

from pipeline.system.outputs import remove, write_whole
from pipeline.workspace.cell import Cell
from pipeline.workspace.digests import path_digest
from pipeline.workspace.graph import lineage

RECEIPTS = ".receipts"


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
