"""A run's params: the user's `params.yaml`, with the choices from the form, in memory."""

import json
from collections.abc import MutableMapping, Sequence
from typing import Any

from afa.core.errors import InputError
from afa.reading.presets.catalog import preset_names
from pipeline.workspace.params import FILE_KEYS, parse_yaml, validate_params
from pipeline.workspace.params_file import apply_override
from pipeline.workspace.workspace import Workspace

Document = dict[str, Any]  # what a params.yaml holds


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
    validate_params(document, "the run's parameters")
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


def input_paths(document: Document) -> list[tuple[str, MutableMapping[str, Any], str]]:
    """For each of the user's files: the data set, its entry, and the key that names the file."""
    return [
        (name, entry, key)
        for name, entry in document["datasets"].items()
        for key in FILE_KEYS
        if entry.get(key) is not None
    ]
