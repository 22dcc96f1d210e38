"""The settings of the optional methods."""

from pydantic import Field

from afa.budgeted.settings import ExactTreeSettings
from afa.core.sections import Schedule, Section, table_schedule


def _schedule(epochs: int, max_updates: int) -> Schedule:
    return table_schedule(epochs, max_updates, 2e-3, batch_size=128)


class RivalSettings(Section):
    """`afa.settings` adds which methods there are to list."""

    methods: tuple[str, ...] = ()
    exact_tree: ExactTreeSettings = ExactTreeSettings()
    width: int = Field(
        default=128, ge=4, description="units per layer of the gdfs and dime networks"
    )
    pretraining: Schedule = Field(default=_schedule(60, 1500), description="of their predictors")
    gdfs: Schedule = Field(default=_schedule(25, 400), description="at each of five temperatures")
    dime: Schedule = Field(
        default=_schedule(25, 400), description="at each of three exploration rates"
    )
