"""The `refine` section of `params.yaml`."""

from pydantic import Field

from afa.core.sections import Schedule, Schedules, image_schedule, table_schedule


class RefineSettings(Schedules):
    """Improves on stage 2 for loss per money spent."""

    enabled: bool = True
    max_cases: int = Field(
        default=20_000, ge=10, description="training cases used; more are sampled"
    )
    tables: Schedule = table_schedule(4, 800, 1.5e-3)
    images: Schedule = image_schedule(15, 6000, 2e-3)
