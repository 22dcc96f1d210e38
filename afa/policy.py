"""A trained policy: what `afa.load` and `afa.fit` return."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afa.core.method import Method
from afa.running.case import Case
from afa.running.limits import within
from afa.running.policy_folder import write_policy


class Policy:
    """What `afa.load` and `afa.fit` return. It holds no case's data, so threads may share it."""

    def __init__(self, method: Method, name: str) -> None:
        self._method, self._name = method, name

    def __repr__(self) -> str:
        schema = self._method.schema
        return f"<afa policy {self.name} for {schema.label!r}, budget up to {schema.budget:g}>"

    @property
    def name(self) -> str:
        """The method that won on validation cases, such as `stage2`."""
        return self._name

    def start(
        self,
        budget: float | None = None,
        confidence: float | None = None,
        known: Mapping[str, Any] | None = None,
    ) -> Case:
        """Begin a case that spends at most `budget` and stops once a class is `confidence` likely.

        Both default to what the policy was trained with. `known` holds raw values by column that
        are already in the chart: they are free, and do not count against the budget.
        """
        return Case(*limited(self, budget, confidence), known)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `afa.load` opens, replacing any policy that is there."""
        write_policy(self._method, self.name, Path(path).expanduser())


def method_of(policy: Policy) -> Method:
    """A function and not an attribute, as every attribute of a `Policy` is public."""
    return policy._method


def limited(policy: Policy, budget: float | None, confidence: float | None) -> tuple[Method, float]:
    """Check a user's limits; return the method and the budget to run with."""
    return within(method_of(policy), budget, confidence)
