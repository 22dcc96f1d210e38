"""Writing `params.yaml`: whole, with the settings' descriptions as comments, or a key at a time."""

import io
import json
import re
import sys
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, CommentedMap
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from afa.core.errors import InputError
from afa.reading.spec import DatasetSpec
from pipeline.system.outputs import write_whole
from pipeline.workspace.params import DEFAULT_PRESETS, Params, parse_yaml, validate_params

HEADER = """\
# Edit this file, or use `afa run -S stage2.tables.epochs=40`. Only what a change affects is rerun.
# A key that is left out takes its default.
"""
FIRST = ("seeds", "datasets")
PLAIN_WORD = re.compile(r"(?!(true|false|null)$)[a-z_][\w./-]*", re.IGNORECASE)


def render_params(datasets: Mapping[str, Any] | None = None) -> str:
    """The defaults, for these data sets or for the default ones."""
    datasets = datasets or {name: {"preset": name} for name in DEFAULT_PRESETS}
    # The experiments on coins have no place in a report on the user's own data.
    own_data = any("data" in spec for spec in datasets.values())
    budgeted: dict[str, Any] = {"experiments": []} if own_data else {}
    params = validate_params({"datasets": datasets, "budgeted": budgeted})
    explained: set[type] = set()
    keys = [*FIRST, *(key for key in Params.model_fields if key not in FIRST)]
    sections = ["\n".join(_lines(params, key, "", explained)) + "\n" for key in keys]
    return "\n".join([HEADER, *sections])


def _lines(section: BaseModel, key: str, indent: str, explained: set[type]) -> Iterator[str]:
    value, comment = getattr(section, key), type(section).model_fields[key].description
    if isinstance(value, BaseModel):
        comment = comment or (type(value).__doc__ or "").partition("\n")[0]
    # Schedules recur in every section, and are explained in the first.
    remark = f"  # {comment}" if comment and type(section) not in explained else ""
    if isinstance(value, BaseModel):
        yield f"{indent}{key}:{remark}"
        for inner in type(value).model_fields:
            yield from _lines(value, inner, indent + "  ", explained)
        explained.add(type(value))
    elif isinstance(section, Params) and key == "datasets":
        yield f"datasets:{remark}"
        yield from _dataset_lines(section.datasets)
    else:
        plain = section.model_dump(mode="json", include={key})[key]
        yield f"{indent}{key}: {_inline(plain)}{remark}"


def _dataset_lines(datasets: Mapping[str, DatasetSpec]) -> Iterator[str]:
    for key, field in DatasetSpec.model_fields.items():
        yield f"  #   {key}: {field.description}"
    for name, spec in datasets.items():
        yield f"  {_inline(name)}:"
        for key, value in spec.model_dump(mode="json", exclude_defaults=True).items():
            yield f"    {key}: {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(k)}: {_inline(v)}" for k, v in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    return (
        value if PLAIN_WORD.fullmatch(value) else dump_yaml(DoubleQuotedScalarString(value)).strip()
    )


def dump_yaml(document: Any) -> str:
    writer, text = YAML(), io.StringIO()
    writer.width = sys.maxsize
    writer.dump(document, text)
    return text.getvalue()


def update_params(path: Path, overrides: Sequence[str] = ()) -> Params:
    """Apply `key=value` overrides, and add the keys without which DVC cannot run.

    Comments are kept. Nothing is written unless the result is valid and differs.
    """
    document = parse_yaml(path.read_bytes(), str(path), keep_comments=True)
    if isinstance(document, MutableMapping):
        for override in overrides:
            apply_override(document, override)
    source = f"{path} with your -S" if overrides else str(path)
    params = validate_params(document, source)
    if _add_what_dvc_needs(document, params) or overrides:
        text = dump_yaml(document)
        parse_yaml(text, source)  # a comment that ruamel misplaces must not cost the user the file
        write_whole(path, text)
    return params


def apply_override(document: MutableMapping[str, Any], override: str) -> None:
    dotted, equals, text = override.partition("=")
    *parents, key = dotted.strip().split(".")
    if not equals or not key:
        raise InputError(f"-S {override}: write key=value, as in -S stage2.tables.epochs=40")
    section = document
    for parent in parents:
        if section.get(parent) is None:
            section[parent] = {}
        section = section[parent]
        if not isinstance(section, MutableMapping):
            raise InputError(f"-S {override}: {parent} is a value, and has no keys under it")
    value = parse_yaml(text, f"-S {override}", keep_comments=True)
    if value is None and parents == ["datasets"] and key in section:
        del section[key]
    else:
        section[key] = value
        _drop_comments_above_value(section, key)


def _drop_comments_above_value(section: MutableMapping[str, Any], key: str) -> None:
    """With those of a dashed list left above `[a, b]`, ruamel writes invalid YAML."""
    if isinstance(section, CommentedMap) and key in section.ca.items:
        section.ca.items[key][3] = None  # the key's own line keeps its comment, at 2


def _add_what_dvc_needs(document: MutableMapping[str, Any], params: Params) -> bool:
    """dvc.yaml names the top-level keys and the experiments, and fails on one that is missing."""
    values = params.model_dump(mode="json")
    missing = [key for key in values if document.get(key) is None]
    document.update({key: values[key] for key in missing})
    if "experiments" not in document["budgeted"]:
        document["budgeted"]["experiments"] = values["budgeted"]["experiments"]
        return True
    return bool(missing)


if __name__ == "__main__":
    print(render_params(), end="")
