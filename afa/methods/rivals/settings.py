"""The settings of the optional methods."""

from pydantic import Field

from afa.budgeted.settings import ExactTreeSettings
from afa.core.sections import Schedule, Section


def _schedule(epochs: int, max_updates: int) -> Schedule:
    return Schedule(
        epochs=epochs,
        max_updates=max_updates,
        batch_size=128,
        learning_rate=2e-3,
        weight_decay=0.01,
    )


class RivalSettings(Section):
    """More methods for tables. exact_tree takes part only where its search fits its limit."""

    methods: tuple[str, ...] = Field(
        default=("exact_tree",), description="of exact_tree, gdfs and dime"
    )
    exact_tree: ExactTreeSettings = ExactTreeSettings()
    width: int = Field(
        default=128, ge=4, description="units per layer of the gdfs and dime networks"
    )
    pretraining: Schedule = Field(default=_schedule(60, 1500), description="of their predictors")
    gdfs: Schedule = Field(default=_schedule(25, 400), description="at each of five temperatures")
    dime: Schedule = Field(
        default=_schedule(25, 400), description="at each of three exploration rates"
    )
