"""The settings of the optional methods."""

from pydantic import Field

from afa.budgeted.settings import ExactTreeSettings
from afa.core.sections import PATCH_SCHEDULE, Schedule, Section, table_schedule


def _schedule(epochs: int) -> Schedule:
    return table_schedule(epochs, 25 * epochs, 3e-3, batch_size=256)


class RivalSettings(Section):
    """`afa.settings` adds which methods there are to list."""

    methods: tuple[str, ...] = ()
    exact_tree: ExactTreeSettings = ExactTreeSettings()
    width: int = Field(
        default=128, ge=4, description="units per layer of their networks; more on large tables"
    )
    pretraining: Schedule = Field(default=_schedule(70), description="of their predictors")
    gdfs: Schedule = Field(default=_schedule(40), description="at each of five temperatures")
    images: Schedule = Field(default=PATCH_SCHEDULE, description="of gdfs on images")
    dime: Schedule = Field(default=_schedule(50), description="at each of three exploration rates")
    eddi: Schedule = Field(default=_schedule(150), description="of the partial VAE")
    aaco: Schedule = Field(default=_schedule(120), description="of the oracle's clone")
    dqn: Schedule = Field(default=_schedule(120), description="of the Q-network")
