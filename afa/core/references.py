"""Naming code without importing it, so that only what is used gets loaded."""

from importlib import import_module
from typing import Any

Reference = str  # "package.module:name"


def module_of(reference: Reference) -> str:
    return reference.partition(":")[0]


def resolve(reference: Reference) -> Any:
    return getattr(import_module(module_of(reference)), reference.partition(":")[2])
