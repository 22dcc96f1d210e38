"""The settings of the optional methods."""

from pydantic import Field

from afa.budgeted.settings import ExactTreeSettings
from afa.sections import Section


class RivalSettings(Section):
    """More methods for tables. exact_tree takes part only where its search fits its limit."""

    methods: tuple[str, ...] = Field(("exact_tree",), description="of exact_tree, gdfs and dime")
    exact_tree: ExactTreeSettings = ExactTreeSettings()
