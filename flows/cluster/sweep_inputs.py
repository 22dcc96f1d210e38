"""Passing a sweep's params and data through the remote, so that a worker starts with no files."""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flows.cluster.remote import add, fetch
from flows.runner.dvc_commands import Dvc, Remote
from flows.runner.run_params import Document, input_paths
from flows.runner.run_workspace import RUNS, configure_dvc, write_params
from pipeline.system.disk import is_out_of_room, no_room_error
from pipeline.system.locks import in_turn
from pipeline.system.outputs import remove
from pipeline.workspace.digests import file_digest
from pipeline.workspace.params import PARAMS_FILE

INPUTS = "inputs"  # holds <hash>/<the file's name>
DVC_FILES = ("*.dvc", "dvc.yaml", "dvc.lock")  # DVC refuses a folder that holds one


@contextmanager
def outbox(home: Path, remote: Remote) -> Iterator[Dvc]:
    """An empty DVC project for the files to send, which are pushed when the block ends."""
    root = home / RUNS / ".outbox"
    with in_turn(home / RUNS / ".outbox.lock", lambda: None):
        remove(root)  # what a killed sweep left
        try:
            configure_dvc(root, home, remote)
            yield (dvc := Dvc(root, remote))
            dvc.transfer("push")
        finally:
            remove(root)


def add_data(dvc: Dvc, home: Path, documents: Sequence[Document]) -> None:
    """Points the params at the copies. Every cell sees the same data, even if a file changes."""
    uses = [
        (entry, key, home / Path(entry[key]).expanduser())
        for document in documents
        for _, entry, key in input_paths(document)
    ]
    names = {path: str(number) for number, (*_, path) in enumerate(uses)}
    copied = {path: name for path, name in names.items() if _copied(path, dvc.root / name)}
    digests = dict(zip(copied, add(dvc, list(copied.values())), strict=True))
    for entry, key, path in uses:
        # What cannot be read keeps its path, and `ingest` fails for that data set alone.
        entry[key] = f"{INPUTS}/{digests[path]}/{path.name}" if path in digests else str(path)


def add_params(dvc: Dvc, documents: Sequence[Document]) -> list[dict[str, str]]:
    """For each, the hashes of all the files that a workspace with these params needs, by path."""
    needs = []
    for number, document in enumerate(documents):
        write_params(file := dvc.root / "params" / f"{number}.yaml", document)
        needs.append({PARAMS_FILE: file_digest(file)} | _sent_data(document))
    add(dvc, ["params"])  # DVC stores each file of a folder under its own hash
    return needs


def fetch_data(dvc: Dvc, document: Document) -> None:
    remove(dvc.root / INPUTS)  # those of an earlier sweep
    fetch(dvc, _sent_data(document))


def _sent_data(document: Document) -> dict[str, str]:
    paths = [entry[key] for _, entry, key in input_paths(document)]
    return {path: path.split("/")[1] for path in paths if path.startswith(f"{INPUTS}/")}


def _copied(source: Path, target: Path) -> bool:
    try:
        _copy_through_links(source, target, set())
    except OSError as error:
        if is_out_of_room(error, target):
            raise no_room_error(target.parent, str(error)) from error
        remove(target)
        return False
    return True


def _copy_through_links(source: Path, target: Path, above: set[Path]) -> None:
    """DVC leaves out a folder that is a link, which afa reads like any other."""
    if not source.is_dir():
        shutil.copyfile(source, target)
        return
    if source.resolve() in above:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(source))
    target.mkdir()
    for entry in source.iterdir():
        if not entry.name.startswith(".") and not any(map(entry.match, DVC_FILES)):
            _copy_through_links(entry, target / entry.name, above | {source.resolve()})
