"""The DVC remote through which a sweep's params, data and results pass between machines."""

import errno
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from afa.core.errors import InputError
from flows.runner.run_workspace import (
    RUNS,
    Document,
    Remote,
    configure_dvc,
    file_entries,
    write_params,
)
from flows.runner.stages import Dvc
from pipeline.system.failures import TemporaryError, is_out_of_room, no_room_error
from pipeline.system.outputs import in_turn, remove, write_whole
from pipeline.workspace.params import PARAMS_FILE, dump_yaml, parse_yaml
from pipeline.workspace.running import dvc_settings
from pipeline.workspace.workspace import file_digest

WANTED = "wanted.dvc"
NOT_ON_REMOTE = re.compile("Checkout failed|cache up to date|[Mm]issing cache")
INPUTS = "inputs"  # holds <hash>/<the file's name>
DVC_FILES = ("*.dvc", "dvc.yaml", "dvc.lock")  # DVC refuses a folder that holds one


def default_remote(root: Path, otherwise: str) -> Remote:
    """The one that `dvc remote add --default` gave the folder, or the URL `otherwise`."""
    settings = dvc_settings(root)
    name = settings.get("core.remote")
    remote = _named_remote(root, settings, [name.lower()]) if name else {"url": otherwise}
    _require_run_cache(remote)
    # Else DVC takes a download on trust. It has no such setting for HDFS.
    return remote if _scheme(remote) == "hdfs" else remote | {"verify": "true"}


def fetch(dvc: Dvc, files: Mapping[str, str]) -> None:
    """Make each path in the workspace hold what has that hash."""
    if not files:
        return
    outs = [{"path": path, "hash": "md5", "md5": digest} for path, digest in files.items()]
    write_whole(dvc.root / WANTED, dump_yaml({"outs": outs}))
    try:
        dvc.run("pull", "--force", WANTED)
    except TemporaryError as error:
        if NOT_ON_REMOTE.search(str(error)):
            raise TemporaryError(
                f"the DVC remote {dvc.url} lacks the sweep's files; "
                "every machine must reach the same remote"
            ) from None
        raise
    finally:
        remove(dvc.root / WANTED)  # from here on they are plain files, as in the user's workspace


def _named_remote(root: Path, settings: Mapping[str, str], names: list[str]) -> Remote:
    """The last of `names`. A `remote://` URL is spelt out: other folders do not know its base."""
    parts = ((*key.rpartition(".")[::2], value) for key, value in settings.items())
    remote = {option: value for section, option, value in parts if section == f"remote.{names[-1]}"}
    if "url" not in remote:
        raise InputError(f"{root}: DVC's settings name a remote {names[-1]}, but there is none")
    if _scheme(remote) != "remote":
        return remote
    name, _, folder = remote["url"].partition("://")[2].partition("/")
    if name.lower() in names:
        raise InputError(f"{root}: the DVC remote {name} is defined by itself")
    base = _named_remote(root, settings, [*names, name.lower()])
    return base | remote | {"url": f"{base['url'].rstrip('/')}/{folder}"}


def _require_run_cache(remote: Remote) -> None:
    """Workers pass finished stages through DVC's run cache, which not every remote can hold."""
    versioned = any(remote.get(key, "").lower() == "true" for key in ("version_aware", "worktree"))
    if versioned or _scheme(remote) in ("http", "https"):
        raise InputError(
            f"a sweep cannot use the DVC remote {remote['url']}, as DVC cannot share finished "
            f"stages through {'cloud versioning' if versioned else 'HTTP'}. Make another remote "
            "the default, such as a shared folder, SSH, S3 or WebDAV"
        )


def _scheme(remote: Remote) -> str:
    return urlsplit(remote["url"]).scheme


@contextmanager
def outbox(home: Path, remote: Remote) -> Iterator[Dvc]:
    """An empty DVC project for the files to send, which are pushed when the block ends."""
    root = home / RUNS / ".outbox"
    with in_turn(home / RUNS / ".outbox.lock", lambda: None):
        remove(root)  # what a killed sweep left
        try:
            configure_dvc(root, home, remote)
            yield (dvc := Dvc(root, remote["url"]))
            dvc.run("push")
        finally:
            remove(root)


def add_data(dvc: Dvc, home: Path, documents: Sequence[Document]) -> None:
    """Points the params at the copies. Every cell sees the same data, even if a file changes."""
    uses = [
        (entry, key, home / Path(entry[key]).expanduser())
        for document in documents
        for _, entry, key in file_entries(document)
    ]
    paths = dict.fromkeys(path for *_, path in uses)
    digests = {path: _add_copy(dvc, path, str(number)) for number, path in enumerate(paths)}
    for entry, key, path in uses:
        # What cannot be read keeps its path, and `ingest` fails for that data set alone.
        entry[key] = f"{INPUTS}/{digests[path]}/{path.name}" if digests[path] else str(path)


def add_params(dvc: Dvc, documents: Sequence[Document]) -> list[dict[str, str]]:
    """For each, the hashes of all the files that a workspace with these params needs, by path."""
    needs = []
    for number, document in enumerate(documents):
        write_params(file := dvc.root / "params" / f"{number}.yaml", document)
        needs.append({PARAMS_FILE: file_digest(file)} | _sent_data(document))
    dvc.run("add", "--no-relink", "params")  # each file of a folder is stored under its own hash
    return needs


def fetch_data(dvc: Dvc, document: Document) -> None:
    remove(dvc.root / INPUTS)  # those of an earlier sweep
    fetch(dvc, _sent_data(document))


def _sent_data(document: Document) -> dict[str, str]:
    paths = [entry[key] for _, entry, key in file_entries(document)]
    return {path: path.split("/")[1] for path in paths if path.startswith(f"{INPUTS}/")}


def _add_copy(dvc: Dvc, source: Path, name: str) -> str | None:
    """Put a file or folder in the cache, ready for `dvc push`. Its hash, if it could be read."""
    try:
        _copy_through_links(source, dvc.root / name, set())
    except OSError as error:
        if is_out_of_room(error, dvc.root):
            raise no_room_error(dvc.root, str(error)) from error
        return None
    dvc.run("add", "--no-relink", name)
    return parse_yaml((dvc.root / f"{name}.dvc").read_bytes(), name)["outs"][0]["md5"]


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
