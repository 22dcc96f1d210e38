"""What `afa budgeted tree` and `next` write."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError
from pipeline.system.outputs import checked_output, write_whole

if TYPE_CHECKING:
    from afa.budgeted.study.ledger import Ledger
    from afa.budgeted.trees.table_tree import TableTree
    from afa.core.dataset import Cases


def checked_drawing(path: Path, inputs: Iterable[Path | str | None]) -> Path:
    if path.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"--draw: {path} must end in .svg, .pdf or .png")
    return checked_output(path, inputs, _is_drawing, "--draw")


def _is_drawing(path: Path) -> bool:
    """Ours are Matplotlib's, but without a date, or as a png at our own 130 dots an inch."""
    content = path.read_bytes()
    if content.startswith(b"\x89PNG"):
        return b"Matplotlib" in content and b"pHYs" + round(130 / 0.0254).to_bytes(4) in content
    return b"Matplotlib" in content and not (b"<dc:date>" in content or b"/CreationDate" in content)


def save_ledger(path: Path, ledger: "Ledger") -> None:
    # Without the key, a colleague's earlier release still opens the ledger.
    unset = None if ledger.options.encoding else {"options": {"encoding"}}
    write_whole(path.resolve(), ledger.model_dump_json(indent=1, exclude=unset))


def save_tree(tree: "TableTree", folder: Path, rows: "Cases | None" = None) -> None:
    """With the `rows` that it was fitted to, `afa evaluate` can compare a table with them."""
    from afa.budgeted.trees.exact_tree import as_method
    from afa.core.training_profile import SavedMethod, TrainingProfile
    from afa.storage.policy_folder import write_policy

    profile = None if rows is None else TrainingProfile.of(tree.bins.schema, rows)
    method = replace(SavedMethod.of(as_method(tree)), profile=profile)
    write_policy(method, "greedy_tree" if tree.greedy else "exact_tree", folder)
