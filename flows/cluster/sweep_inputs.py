"""Passing a sweep's params and data through the remote, so that a worker starts with no files."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from dvc.repo import Repo

from flows.cluster.remote import fetch, send
from flows.runner.run_params import Document, input_paths
from flows.runner.run_workspace import write_params
from pipeline.system.outputs import remove
from pipeline.workspace.params import PARAMS_FILE

INPUTS = "inputs"  # holds <hash>/<the file's name>


def send_data(repo: Repo, documents: Iterable[Document]) -> None:
    """Points the params at the copies. Every cell sees the same data, even if a file changes."""
    sent: dict[Path, str] = {}
    for document in documents:
        for _, entry, key in input_paths(document):
            path = repo.root_dir / Path(entry[key]).expanduser()
            if path not in sent:
                try:
                    sent[path] = f"{INPUTS}/{send(repo, path)}/{path.name}"
                except (FileNotFoundError, PermissionError):
                    sent[path] = str(path)  # `ingest` fails for this data set alone
            entry[key] = sent[path]


def send_params(repo: Repo, document: Document) -> dict[str, str]:
    """The hashes of all the files that a workspace with these params needs, by path."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, PARAMS_FILE)
        write_params(path, document)
        return {PARAMS_FILE: send(repo, path)} | _sent_data(document)


def fetch_data(repo: Repo, document: Document) -> None:
    remove(Path(repo.root_dir, INPUTS))  # those of an earlier sweep
    fetch(repo, _sent_data(document))


def _sent_data(document: Document) -> dict[str, str]:
    paths = [entry[key] for _, entry, key in input_paths(document)]
    return {path: path.split("/")[1] for path in paths if path.startswith(f"{INPUTS}/")}
