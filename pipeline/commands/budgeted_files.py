"""What `afa budgeted tree` and `next` write."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError

if TYPE_CHECKING:
    from afa.budgeted.study.ledger import Ledger
    from afa.budgeted.trees.table_tree import TableTree
    from afa.core.dataset import Cases


def check_drawing(path: Path) -> None:
    if path.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"--draw: {path} must end in .svg, .pdf or .png")


def write_file(path: Path, content: bytes) -> None:
    """Replace `path` in one step: a kill, a power cut or a full disk leaves the old file."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if target.exists():  # a ledger holds patients' results, and may be private
                    partial.chmod(target.stat().st_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def save_ledger(path: Path, ledger: "Ledger") -> None:
    write_file(path, ledger.model_dump_json(indent=1).encode())


def save_tree(tree: "TableTree", folder: Path, rows: "Cases | None" = None) -> None:
    """With the `rows` that it was fitted to, `afa evaluate` can compare a table with them."""
    from afa.budgeted.trees.exact_tree import as_method
    from afa.core.training_profile import TrainingProfile
    from afa.running.policy_folder import write_policy

    profile = None if rows is None else TrainingProfile.of(tree.bins.schema, rows)
    method = replace(as_method(tree), profile=profile)
    write_policy(method, "greedy_tree" if tree.greedy else "exact_tree", folder)
