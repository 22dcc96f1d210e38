"""`params.yaml`: what it may hold, reading it, and writing it whole or a key at a time."""

import io
import json
import re
import sys
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, Field, field_validator
from ruamel.yaml import YAML, CommentedMap, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from afa.budgeted.settings import BudgetedSettings
from afa.core.errors import InputError
from afa.core.sections import keys_under, with_overrides
from afa.reading.spec import DatasetSpec
from afa.settings import Settings
from pipeline.system.outputs import write_whole
from pipeline.workspace import DEFAULTS_FILE

PARAMS_FILE = "params.yaml"
EXAMPLE = {  # the checkout's `datasets`: a table with prices that needs no download
    "clinic": {
        "data": "examples/clinic/patients.csv",
        "label": "outcome",
        "prices": "examples/clinic/prices.csv",
        "penalties": "examples/clinic/penalties.csv",
        "budget": 150,
    }
}
# A name becomes a folder, a DVC stage, a word in a shell command and an MLflow model.
DATASET_NAME = re.compile(r"\w[\w-]{0,63}")
RESERVED_NAME = "budgeted"
FILE_KEYS = ("data", "results", "prices", "penalties")  # of a data set

Seed = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
HEADER = """\
# Edit this file, or use `afa run -S stage2.tables.epochs=40`. Only what a change affects is rerun.
# A key that is left out takes its default.
"""
UNSET: tuple[object, ...] = (None, {})  # as the value of a top-level key
AS_WRITTEN = "as_written"  # the file's text from before `dvc exp run`: see template/hydra_plugin.py
FIRST = ("seeds", "datasets")
PLAIN_WORD = re.compile(r"(?!(true|false|null)$)[a-z_][\w./-]*", re.IGNORECASE)


class Params(Settings):
    seeds: list[Seed] = Field(
        default=[0], min_length=1, description="every data set is split and trained once per seed"
    )
    datasets: dict[str, DatasetSpec] = Field(
        min_length=1, description="by name: a preset, or your own data with its label and prices"
    )
    budgeted: BudgetedSettings = BudgetedSettings(experiments=[])  # they say nothing of your data

    @field_validator("seeds")
    @classmethod
    def _seeds_differ(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @field_validator("datasets")
    @classmethod
    def _names_are_plain(cls, datasets: dict[str, DatasetSpec]) -> dict[str, DatasetSpec]:
        for name in datasets:
            if not DATASET_NAME.fullmatch(name) or name.lower() == RESERVED_NAME:
                raise ValueError(
                    f"{name!r} cannot name a data set: use up to 64 letters, digits, _ and -, "
                    f"and not {RESERVED_NAME!r}"
                )
        return datasets


def default_params() -> dict[str, Any]:
    """Every key but `datasets`, as plain values."""
    return Params.model_construct(datasets={}).model_dump(mode="json", exclude={"datasets"})


def load_params(path: Path) -> Params:
    return validate_params(parse_yaml(path.read_bytes(), str(path)), str(path))


def parse_yaml(text: str | bytes, source: str, keep_comments: bool = False) -> Any:
    """With DVC's own parser, which reads `1e-3` as a number and `no` as text."""
    try:
        return YAML(typ="rt" if keep_comments else "safe").load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(f"{where}: not valid YAML: {getattr(error, 'problem', error)}") from None


def validate_params(given: Any, source: str = PARAMS_FILE) -> Params:
    """Keys that are left out, at any depth, take their defaults."""
    if not isinstance(given, Mapping):
        raise InputError(f"{source} must hold keys such as `seeds` and `datasets`")
    if "format" in given:  # only a later format will state one
        raise InputError(f"{source} has format {given['format']}, a later release's; upgrade afa")
    given = {key: value for key, value in given.items() if value not in UNSET and key != AS_WRITTEN}
    return with_overrides(Params, default_params(), given, source, _keys_under)


def _keys_under(path: list[str]) -> list[str]:
    if path[:1] == ["datasets"]:
        return list(DatasetSpec.model_fields)
    return keys_under(default_params() | {"datasets": {}}, path)


def render_params(datasets: Mapping[str, Any]) -> str:
    """For a new workspace. It pins no default, so that those of a later release reach it."""
    params = validate_params({"datasets": datasets})
    lines = [f"{HEADER}# {DEFAULTS_FILE} lists them all.", "", *_lines(params, "seeds", "", set())]
    lines += ["datasets:", *_dataset_lines(params.datasets), ""]
    lines += [f"{key}:" for key in Settings.model_fields]
    return "\n".join([*lines, "budgeted:", "  experiments: []  # such as [coins, synthetic]", ""])


def render_defaults(datasets: Mapping[str, Any], header: str = HEADER) -> str:
    """Every key with its default and its description."""
    specs = {name: DatasetSpec(**keys) for name, keys in datasets.items()}
    params = Params.model_construct(datasets=specs)
    explained: set[type] = set()
    keys = [*FIRST, *(key for key in Params.model_fields if key not in FIRST)]
    sections = ["\n".join(_lines(params, key, "", explained)) + "\n" for key in keys]
    return "\n".join([header, *sections])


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
        for inner, field in DatasetSpec.model_fields.items():
            yield f"  #   {inner}: {field.description}"
        yield from _dataset_lines(section.datasets)
    else:
        plain = section.model_dump(mode="json", include={key})[key]
        yield f"{indent}{key}: {_inline(plain)}{remark}"


def _dataset_lines(datasets: Mapping[str, DatasetSpec]) -> Iterator[str]:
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
    is_rewritten = isinstance(document, MutableMapping) and AS_WRITTEN in document
    if is_rewritten:
        values = document
        document = parse_yaml(unquote(values.pop(AS_WRITTEN)), str(path), keep_comments=True)
        _take_values(document, values)
    if isinstance(document, MutableMapping):
        for override in overrides:
            apply_override(document, override)
    source = f"{path} with your -S" if overrides else str(path)
    params = validate_params(document, source)
    if _add_what_dvc_needs(document, params) or overrides or is_rewritten:
        text = dump_yaml(document)
        parse_yaml(text, source)  # a comment that ruamel misplaces must not cost the user the file
        write_whole(path, text)
    return params


def _take_values(document: MutableMapping[str, Any], values: Mapping[str, Any]) -> None:
    """Touches only what differs, so that comments and layout stay."""
    for key in document.keys() - values.keys():
        del document[key]
    for key, value in values.items():
        present = document.get(key)
        if isinstance(present, MutableMapping) and isinstance(value, Mapping):
            _take_values(present, value)
        elif key not in document or (value != present and (value, present) != ({}, None)):
            document[key] = value
            _drop_comments_above_value(document, key)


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
    """dvc.yaml names every top-level key, and loops over the seeds and the experiments."""
    missing = [key for key in Params.model_fields if key not in document]
    document.update(dict.fromkeys(missing))
    lists = {"seeds": params.seeds, "budgeted.experiments": params.budgeted.experiments}
    given = document["seeds"], (document["budgeted"] or {}).get("experiments")
    for (key, values), present in zip(lists.items(), given, strict=True):
        if present is None:
            apply_override(document, f"{key}={_inline(values)}")
    return bool(missing) or None in given


if __name__ == "__main__":
    print(render_defaults(EXAMPLE), end="")  # the checkout's
