"""The `fixed_list` section of `params.yaml`."""

from pydantic import Field

from afa.core.sections import PATCH_SCHEDULE, Schedule, Section


class FixedListSettings(Section):
    """The baseline that buys the same features for everyone."""

    candidates: int = Field(
        default=6, ge=1, description="features tried by refitting, at each step"
    )
    max_cases: int = Field(default=6000, ge=10, description="training cases that the search uses")
    images: Schedule = PATCH_SCHEDULE
