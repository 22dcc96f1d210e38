"""A user's own method: an object, or a class that a package installs through an entry point."""

import re
from functools import cache
from importlib import metadata
from typing import Any

from afa.core.foreign import METHOD_ENTRY_POINTS
from afa.methods.spec import MethodSpec

OWN_TRAINER = f"{__name__}.training:train_own"
NAME = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)  # it becomes a folder, and part of MLflow's keys


def own_spec(name: str, method: Any, description: str) -> MethodSpec:
    """`method` is the object, or its entry point."""
    return MethodSpec(
        name=name,
        description=description,
        needs=("classifier",),
        trainers={"tables": OWN_TRAINER},
        given=(name, method),
    )


@cache
def installed_methods() -> dict[str, metadata.EntryPoint]:
    """By name. None of their code is imported here."""
    entries = metadata.entry_points(group=METHOD_ENTRY_POINTS)
    return {e.name: e for e in sorted(entries, key=lambda e: e.name) if NAME.fullmatch(e.name)}
