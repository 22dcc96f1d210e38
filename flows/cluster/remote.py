"""The DVC remote through which the machines of a sweep pass inputs and results."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from afa.core.errors import InputError
from flows.runner.dvc_commands import Dvc, Remote
from pipeline.system.failures import TemporaryError
from pipeline.system.outputs import remove, write_whole
from pipeline.workspace.dvc_config import dvc_settings
from pipeline.workspace.params import parse_yaml
from pipeline.workspace.params_file import dump_yaml

WANTED = "wanted.dvc"
NOT_ON_REMOTE = re.compile("Checkout failed|cache up to date|[Mm]issing cache")


def default_remote(root: Path, otherwise: str) -> Remote:
    """The one that `dvc remote add --default` gave the folder, or the URL `otherwise`."""
    settings = dvc_settings(root)
    name = settings.get("core.remote")
    remote = _named_remote(root, settings, [name.lower()]) if name else {"url": otherwise}
    _require_run_cache(remote)
    # Else DVC takes a download on trust. It has no such setting for HDFS.
    return remote if _scheme(remote) == "hdfs" else remote | {"verify": "true"}


def add(dvc: Dvc, names: Sequence[str]) -> list[str]:
    """Put these files or folders in the cache, ready for `dvc push`. Returns their hashes."""
    if names:
        dvc.run("add", "--no-relink", *names)
    records = (dvc.root / f"{name}.dvc" for name in names)
    return [parse_yaml(record.read_bytes(), record.name)["outs"][0]["md5"] for record in records]


def fetch(dvc: Dvc, files: Mapping[str, str]) -> None:
    """Make each path in the workspace hold what has that hash."""
    if not files:
        return
    outs = [{"path": path, "hash": "md5", "md5": digest} for path, digest in files.items()]
    write_whole(dvc.root / WANTED, dump_yaml({"outs": outs}))
    try:
        dvc.transfer("pull", "--force", WANTED)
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
