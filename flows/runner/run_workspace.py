"""What a run works with: its params, and a workspace of its own under `.afa/runs`.

The params are the user's `params.yaml` with the choices from the form. The workspace shares the
cache of the folder above.
"""

import json
import os
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from pydantic import BaseModel, Field

from afa.core.errors import InputError
from afa.reading.presets.catalog import preset_names
from flows.runner.environment import worker_folder
from pipeline.system.outputs import in_turn, remove, write_whole
from pipeline.tracking.store import URI_VARIABLE, tracking_uri
from pipeline.workspace import DOWNLOADS, STATE
from pipeline.workspace.creation import input_paths, keep_workspace_private
from pipeline.workspace.params import (
    FILE_KEYS,
    PARAMS_FILE,
    apply_override,
    parse_yaml,
    update_params,
    validate_params,
)
from pipeline.workspace.running import cache_folder
from pipeline.workspace.scaffolding import DVC_CONFIG, config_text, update_scaffolding
from pipeline.workspace.workspace import Workspace, digest_of

Document = dict[str, Any]  # what a params.yaml holds
Remote = dict[str, str]  # a remote's section of DVC's config
MAX_CELLS = 1000
RUNS = STATE / "runs"
REMOTE_NAME = "afa-sweep"


def chosen_params(
    home: Workspace,
    overrides: Sequence[str],
    datasets: Sequence[str] = (),
    seeds: Sequence[int] = (),
) -> Document:
    """Defaults are not filled in: DVC reuses a stage of `afa run` only for the very same params."""
    document = parse_yaml(home.params_file.read_bytes(), str(home.params_file))
    known = validate_params(document, str(home.params_file)).datasets
    document = json.loads(json.dumps(document))  # sections that share a YAML anchor now part
    presets = [name for name in datasets if name not in known and name in preset_names()]
    document["datasets"] |= {name: {"preset": name} for name in presets}
    if seeds:
        document["seeds"] = list(seeds)
    for override in overrides:
        apply_override(document, override)
    weights = validate_params(document, "the run's parameters").classifier.backbone.weights
    if weights and (home.root / weights).is_dir():  # else a name on the hub
        document["classifier"]["backbone"]["weights"] = str(home.root / weights)
    if unknown := [name for name in datasets if name not in document["datasets"]]:
        choices = ", ".join(dict.fromkeys([*known, *preset_names()]))
        raise InputError(f"there is no data set {unknown[0]!r}; choose from {choices}")
    return narrowed(document, datasets) if datasets else document


def narrowed(
    document: Document, datasets: Sequence[str], experiments: Sequence[str] | None = None
) -> Document:
    result = document | {"datasets": {name: document["datasets"][name] for name in datasets}}
    if experiments is not None:
        result["budgeted"] = (document.get("budgeted") or {}) | {"experiments": list(experiments)}
    return result


def file_entries(document: Document) -> list[tuple[str, MutableMapping[str, Any], str]]:
    """For each of the user's files: the data set, its entry, and the key that names the file."""
    return [
        (name, entry, key)
        for name, entry in document["datasets"].items()
        for key in FILE_KEYS
        if entry.get(key) is not None
    ]


class Axis(BaseModel):
    key: str = Field(description="A key of params.yaml, such as stage2.tables.epochs")
    values: str = Field(description="Separated by commas, such as 10, 20, 40")


def variants(
    home: Workspace,
    datasets: Sequence[str],
    seeds: Sequence[int],
    vary: Sequence[Axis],
    overrides: Sequence[str],
) -> dict[str, Document]:
    """The params of each combination, by its description. All are checked before any runs."""
    keys = [axis.key.strip() for axis in vary]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"vary: {twice[0]} is listed twice")
    choices = [_settings(key, axis.values) for key, axis in zip(keys, vary, strict=True)]
    _require_few(prod(map(len, choices)))
    documents, cells = {}, 0
    for combination in product(*choices):
        document = chosen_params(home, [*overrides, *combination], datasets, seeds)
        params = validate_params(document)
        cells += len(params.datasets) * len(params.seeds)
        _require_few(cells)
        documents[", ".join(combination)] = narrowed(document, list(params.datasets), [])
    return documents


def _settings(key: str, text: str) -> list[str]:
    """`10, 20` and `[10, 20]` are both two values; `[gdfs], [dime]` is two lists."""
    values = parse_yaml(f"[{text}]", f"vary: the values of {key}")
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    if not values:
        raise InputError(f"vary: give {key} some values, as in 10, 20, 40")
    settings = (f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for value in values)
    return list(dict.fromkeys(settings))


def _require_few(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"this sweep has {cells} cells or more; the limit is {MAX_CELLS}")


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


def with_params(root: Path, document: Document) -> Workspace:
    write_params(root / PARAMS_FILE, document)
    update_params(root / PARAMS_FILE)
    workspace = Workspace(root)
    keep_workspace_private(worker_folder(), input_paths(workspace))
    return workspace


def write_params(path: Path, document: Document) -> None:
    write_whole(path, json.dumps(document, indent=2, ensure_ascii=False))  # JSON is YAML too


def link_inputs(root: Path, home: Path, document: Document) -> None:
    """Make the user's relative paths work in `root`; unchanged if possible, as DVC hashes them."""
    for name, entry, key in file_entries(document):
        path = Path(entry[key]).expanduser()
        if path.is_absolute():
            continue
        holds_outputs = Path("data", name).is_relative_to(path)
        if ".." in path.parts or holds_outputs or not (home / path).exists():
            entry[key] = str(home / path)
        elif not any((root / parent).is_symlink() for parent in path.parents):
            _link(root / path, home / path)


def _link(link: Path, target: Path) -> None:
    if not link.is_symlink() or link.readlink() != target:
        link.parent.mkdir(parents=True, exist_ok=True)
        remove(link)
        link.symlink_to(target)
