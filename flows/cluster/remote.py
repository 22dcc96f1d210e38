"""The DVC remote through which the machines of a sweep pass inputs and results.

This and `dvc_process` use DVC's internals, which is why pyproject.toml bounds its version.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.config import Config
from dvc.fs import localfs
from dvc.repo import Repo
from dvc.stage import Stage
from dvc.stage.cache import _get_stage_hash
from dvc_data.hashfile import load
from dvc_data.hashfile.build import build
from dvc_data.hashfile.checkout import checkout
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.transfer import transfer
from dvc_data.hashfile.tree import Tree

from afa.core.errors import InputError
from flows.runner.dvc_session import Remote
from pipeline.system.failures import TemporaryError


def default_remote(root: Path, otherwise: str) -> Remote:
    """The one that `dvc remote add --default` gave the folder, or the URL `otherwise`."""
    config = Config(str(root / ".dvc"))
    if (name := config["core"].get("remote")) is None:
        return {"url": otherwise}
    if name.lower() not in config["remote"]:
        raise InputError(f"{root}: DVC's default remote is {name}, but there is none of that name")
    return config["remote"][name.lower()]


def open_repo(root: Path, remote: Remote | None) -> Repo:
    config: dict[str, Any] = {"core": {"no_scm": True}}
    if remote:
        config["core"]["remote"] = "afa-sweep"
        config["remote"] = {"afa-sweep": remote | {"verify": True}}
    return Repo(str(root), config=config)


def send(repo: Repo, path: Path) -> str:
    """Put a file or a folder in the cache and on the remote. Returns its hash."""
    staging, _, content = build(repo.cache.local, str(path.resolve()), localfs, "md5")
    transfer(staging, repo.cache.local, {content.hash_info}, shallow=False)
    with _reachable(repo):
        _push(repo, _with_members(repo, content.oid))
    return content.oid


def fetch(repo: Repo, files: Mapping[str, str]) -> None:
    """Make each path in the repo hold what `send` gave that hash to."""
    for name, digest in files.items():
        with _reachable(repo):
            if not repo.cloud.get_remote_odb().exists(digest):
                raise OSError(f"it lacks {name}; every machine must reach the same remote")
            repo.cloud.pull([HashInfo("md5", digest)])  # a folder's hash names its list of files
            if repo.cloud.pull(_with_members(repo, digest)).failed:
                raise OSError(f"could not download {name}")
        path = Path(repo.root_dir, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = load(repo.cache.local, HashInfo("md5", digest))
        checkout(str(path), localfs, content, repo.cache.local, force=True, state=repo.state)


def pull_run_cache(repo: Repo) -> None:
    """Learn which stages the others have finished. DVC pulls their outputs when it needs them."""
    with _reachable(repo):
        repo.stage_cache.transfer(
            repo.cloud.get_remote().legacy_odb, repo.cache.legacy, force=False
        )


def push_stage(repo: Repo, stage: Stage) -> None:
    """Its outputs, and then its entry in the run cache; `dvc push` would go through all entries."""
    key = _get_stage_hash(stage)
    with _reachable(repo):
        _push(repo, [used for hashes in stage.get_used_objs().values() for used in hashes])
        store = repo.cloud.get_remote().legacy_odb  # the run cache lies beside the older format
        for entry in Path(repo.stage_cache.cache_dir, key[:2], key).glob("[!.]*"):
            target = store.fs.join(store.path, "runs", key[:2], key, entry.name)
            if not store.fs.exists(target):
                store.fs.makedirs(store.fs.parent(target), exist_ok=True)
                store.fs.put_file(str(entry), target)


def _push(repo: Repo, hashes: list[HashInfo]) -> None:
    if failed := repo.cloud.push(hashes).failed:
        raise OSError(f"could not upload {len(failed)} file(s)")


def _with_members(repo: Repo, digest: str) -> list[HashInfo]:
    content = load(repo.cache.local, HashInfo("md5", digest))
    members = [member for _, _, member in content] if isinstance(content, Tree) else []
    return [content.hash_info, *members]


@contextmanager
def _reachable(repo: Repo) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of storage has errors of its own
        url = repo.config["remote"][repo.config["core"]["remote"]]["url"]
        raise TemporaryError(f"cannot use the DVC remote {url}: {error}") from error
