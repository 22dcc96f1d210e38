"""The sections of `params.yaml` for the paper's steps."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afa.core.sections import Schedule, Schedules, Section
from afa.models.settings import image_schedule, table_schedule


class RankSettings(Section):
    """Each case's features, in order of their attribution to its true class."""

    tables: Literal["tree_shap", "sampling_shap", "random"] = Field(
        default="tree_shap",
        description="tree_shap, sampling_shap (on the masked predictor) or random",
    )
    images: Literal["fast_shap", "random"] = Field(
        default="fast_shap", description="fast_shap or random"
    )
    max_cases: int | None = Field(
        default=None,
        ge=2,
        description="training cases ranked; null for 4,000 rows or 50,000 images",
    )
    fast_shap: Schedule = image_schedule(10, 1200, 4e-3)


class SequenceSettings(Section):
    """The opening, and stage 1's mask/target steps."""

    opening: int = Field(default=3, ge=0, description="most features that every case buys first")
    max_steps: int = Field(default=35, ge=1, description="longest training sequence")


class Stage1Settings(Schedules):
    """The decision transformer, and its training on masks that follow the rankings."""

    layers: int = Field(default=1, ge=1)
    heads: int = Field(default=4, ge=1)
    width: int = Field(default=64, ge=4, description="a multiple of heads")
    context: int = Field(
        default=4, ge=1, description="steps that a token attends to, its own included"
    )
    window: int = Field(
        default=0, ge=0, description="train on random windows this long; 0 for whole"
    )
    tables: Schedule = table_schedule(10, 60, 4e-3, batch_size=32)
    images: Schedule = image_schedule(4, 800, 1e-3)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Stage2Settings(Schedules):
    """Training on the policy's own masks, which are made anew as it learns."""

    ablation: bool = Field(
        default=False, description="also train stage 1 as long as both, and on other rankings"
    )
    window: int = Field(
        default=0, ge=0, description="train on random windows this long; 0 for whole"
    )
    tables: Schedule = table_schedule(10, 120, 4e-3, batch_size=32)
    images: Schedule = image_schedule(8, 4000, 2e-3)


class StudentSettings(Section):
    """Tables: stage 2's transformer learns to rank as `refined` does, and takes its predictor."""

    enabled: bool = True
    tables: Schedule = table_schedule(16, 160, 1e-2)
