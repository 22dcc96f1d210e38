"""The workspaces that runs get, under `.afa/runs`. They share the cache of the folder above."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect import get_run_logger

from flows.runner.dvc_commands import Dvc, Remote
from flows.runner.environment import worker_folder
from flows.runner.run_params import Document, input_paths
from pipeline.system.locks import in_turn
from pipeline.system.outputs import remove, write_whole
from pipeline.tracking.store import URI_VARIABLE, tracking_uri
from pipeline.workspace.digests import digest_of
from pipeline.workspace.dvc_config import cache_folder
from pipeline.workspace.folders import DOWNLOADS, STATE
from pipeline.workspace.params import PARAMS_FILE
from pipeline.workspace.params_file import update_params
from pipeline.workspace.scaffolding import DVC_CONFIG, config_text, update_scaffolding
from pipeline.workspace.workspace import Workspace

RUNS = STATE / "runs"
REMOTE_NAME = "afa-sweep"


def current_home() -> Workspace:
    """The user's workspace. The flow's stages will log to its MLflow."""
    home = Workspace(worker_folder())
    os.environ[URI_VARIABLE] = tracking_uri(home)
    return home


@contextmanager
def run_folder(
    home: Path, kind: str, *request: object, remote: Remote | None = None
) -> Iterator[Path]:
    """Equal requests get the same folder, in turn, and so find their last run's work there."""
    root = home / RUNS / (f"{kind}-{digest_of(request)[:10]}" if any(request) else kind)
    log, waiting = get_run_logger(), "Waiting for another run with these parameters to finish"
    with in_turn(root.with_name(f".{root.name}.lock"), lambda: log.info(waiting)):
        configure_dvc(root, home, remote)
        update_scaffolding(root)
        (home / DOWNLOADS).mkdir(exist_ok=True)
        _link(root / DOWNLOADS, home / DOWNLOADS)
        log.info("Working in %s", root)
        yield root


def configure_dvc(root: Path, home: Path, remote: Remote | None) -> None:
    """Make `root` a DVC project outside git, with the cache of `home` and this default remote."""
    write_whole(home / RUNS / ".gitignore", "*\n")
    config = {
        "core": DVC_CONFIG["core"] | {"no_scm": "true"},
        "cache": {"dir": str(cache_folder(home))},
    }
    if remote:
        config["core"]["remote"] = REMOTE_NAME
        config[f'remote "{REMOTE_NAME}"'] = remote
    # Private, as a remote's settings may hold a password.
    (root / ".dvc").mkdir(parents=True, exist_ok=True)
    (root / ".dvc").chmod(0o700)
    write_whole(root / ".dvc" / "config", config_text(config))


def stage_runner(root: Path, remote: Remote) -> Dvc:
    """Where the remote is this folder's own cache, stages have nothing to pull or push."""
    return Dvc(root, None if remote["url"] == str(cache_folder(root)) else remote)


def with_params(root: Path, document: Document) -> Workspace:
    write_params(root / PARAMS_FILE, document)
    update_params(root / PARAMS_FILE)
    return Workspace(root)


def write_params(path: Path, document: Document) -> None:
    write_whole(path, json.dumps(document, indent=2, ensure_ascii=False))  # JSON is YAML too


def link_inputs(root: Path, home: Path, document: Document) -> None:
    """Make the user's relative paths work in `root`; unchanged if possible, as DVC hashes them."""
    for name, entry, key in input_paths(document):
        path = Path(entry[key]).expanduser()
        if path.is_absolute():
            continue
        holds_outputs = Path("data", name).is_relative_to(path)
        if ".." in path.parts or holds_outputs or not (home / path).exists():
            entry[key] = str(home / path)
        elif not any((root / parent).is_symlink() for parent in path.parents):
            _link(root / path, home / path)
    backbone = (document.get("classifier") or {}).get("backbone") or {}
    if backbone.get("weights") and (home / backbone["weights"]).is_dir():
        backbone["weights"] = str(home / backbone["weights"])


def _link(link: Path, target: Path) -> None:
    if not link.is_symlink() or link.readlink() != target:
        link.parent.mkdir(parents=True, exist_ok=True)
        remove(link)
        link.symlink_to(target)
