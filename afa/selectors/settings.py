"""The sections of `params.yaml` for the fixed list, `refined` and the rivals."""

from pydantic import Field

from afa.budgeted.settings import ExactTreeSettings
from afa.core.sections import Schedule, Schedules, Section
from afa.models.settings import image_schedule, table_schedule

# The fixed list, `refined` and `gdfs` train one backbone alike, and so differ only in adapting.
PATCH_SCHEDULE = image_schedule(15, 7500, 3e-3)


class FixedListSettings(Section):
    """The baseline that buys the same features for everyone."""

    candidates: int = Field(
        default=6, ge=1, description="features tried by refitting, at each step"
    )
    max_cases: int = Field(default=6000, ge=10, description="training cases that the search uses")
    images: Schedule = PATCH_SCHEDULE


class RefineSettings(Schedules):
    """afa's own learner, for the least loss per money spent."""

    enabled: bool = True
    effort: float = Field(
        default=1.0,
        ge=0.1,
        le=16,
        description="tables: multiplies the cases, columns, components and updates used",
    )
    max_cases: int = Field(
        default=60_000, ge=10, description="training cases used; more are sampled"
    )
    tables: Schedule = table_schedule(4, 400, 8e-3)
    images: Schedule = PATCH_SCHEDULE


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
