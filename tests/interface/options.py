"""Prints `docs/options.md` from the commands' parsers and the settings. `make params` runs it."""

import json

from pydantic import BaseModel

from afa.core.sections import Schedule
from afa.reading.spec import DatasetSpec
from pipeline.workspace.params import Params
from tests.interface.surface import parsers, subcommands

PAGE = """\
# Commands and settings

`make params` writes this page from the code.

## Keys of a data set

These go under `datasets.NAME` in `params.yaml`.

{keys}

## Commands

A flag without an explanation has one further up.

{commands}

## Settings

These are the other keys of `params.yaml`, with their defaults. A section sets the stage of its
name, and `evaluate` also sets `select`. An unknown key is an error.

{settings}

**A schedule** has these keys. [`params.yaml`](../params.yaml) and a workspace's
`.afa/defaults.yaml` show their defaults.

{schedule}
"""


def described(section):
    return (f"- `{name}`: {field.description}" for name, field in section.model_fields.items())


def commands():
    explained = {None, *(field.description for field in DatasetSpec.model_fields.values())}
    for parser in parsers().values():
        if subcommands(parser):
            continue
        places, new, known = [], [], []
        for action in parser._actions[1:]:  # the first is --help
            flag = f"`{'`, `'.join(action.option_strings)}`"
            text = action.help and action.help % vars(action)
            if not action.option_strings:
                places.append(action.metavar if action.required else f"[{action.metavar}]")
            elif text in explained:
                known.append(flag)
            else:
                new.append(f"- {flag}{' (required)' * action.required}: {text}")
                explained.add(text)
        lines = [*new, f"- {', '.join(known)}"] if known else new
        usage = " ".join([parser.prog, *places])
        yield "\n".join([f"**`{usage}`**: {parser.description}", "", *lines])


def settings(section, path=()):
    values = section.model_dump(mode="json", exclude={"datasets"})
    inner = {name: value for name, value in section if isinstance(value, BaseModel)}
    schedules = [name for name, value in inner.items() if isinstance(value, Schedule)]
    if path:
        yield f"\n**`{'.'.join(path)}`**\n"
    for name, field in type(section).model_fields.items():
        if name in values and name not in inner:
            default = json.dumps(values[name]).replace('"', "")
            yield f"- `{name}={default}`" + f": {field.description}" * bool(field.description)
    if schedules:
        yield f"- Schedules: `{'`, `'.join(schedules)}`"
    for name, value in inner.items():
        if name not in schedules:
            yield from settings(value, (*path, name))


def page():
    return PAGE.format(
        keys="\n".join(described(DatasetSpec)),
        commands="\n\n".join(commands()),
        settings="\n".join(settings(Params.model_construct(datasets={}))),
        schedule="\n".join(described(Schedule)),
    )


if __name__ == "__main__":
    print(page(), end="")
