"""The `refine` section of `params.yaml`."""

from pydantic import Field

from afa.core.sections import PATCH_SCHEDULE, Schedule, Schedules, table_schedule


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
