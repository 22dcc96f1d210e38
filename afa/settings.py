"""The settings of the training stages: one section of `params.yaml` each."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afa.core.sections import Schedule, Schedules, Section
from afa.models.images import settings as image_settings


def _tables(epochs: int, max_updates: int, learning_rate: float) -> Schedule:
    return Schedule(
        epochs=epochs,
        max_updates=max_updates,
        batch_size=64,
        learning_rate=learning_rate,
        weight_decay=0.01,
    )


class ClassifierSettings(Schedules):
    """The model to explain, and the masked predictor, pretrained on random masks."""

    width: int = Field(default=128, ge=4, description="units per layer of the predictor for tables")
    dropout: float = Field(default=0.3, ge=0, lt=1, description="in the predictor for tables")
    prior: float = Field(
        default=1.0, ge=0, description="its L2 penalty is this over the training cases"
    )
    trees: int = Field(default=200, ge=1, description="most boosting rounds of the explained model")
    backbone: image_settings.BackboneSettings = image_settings.BackboneSettings()
    tables: Schedule = _tables(40, 1000, 3e-3)
    images: Schedule = image_settings.CLASSIFIER_SCHEDULE


class RankSettings(Section):
    """Each case's features, in order of their attribution to its true class."""

    tables: Literal["tree_shap", "sampling_shap", "random"] = Field(
        default="tree_shap",
        description="tree_shap, sampling_shap (on the masked predictor) or random",
    )
    images: Literal["fast_shap", "random"] = Field(
        default="fast_shap", description="fast_shap or random"
    )
    max_cases: int = Field(
        default=50_000, ge=2, description="training cases ranked; more are sampled"
    )
    fast_shap: Schedule = image_settings.FAST_SHAP_SCHEDULE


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
    tables: Schedule = _tables(20, 600, 2e-3)
    images: Schedule = image_settings.STAGE1_SCHEDULE

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Stage2Settings(Schedules):
    """Training on the policy's own masks, which are made anew as it learns."""

    window: int = Field(
        default=0, ge=0, description="train on random windows this long; 0 for whole"
    )
    tables: Schedule = _tables(20, 600, 2e-3)
    images: Schedule = image_settings.STAGE2_SCHEDULE


class FixedListSettings(Section):
    """The baseline that buys the same features for everyone."""

    candidates: int = Field(
        default=6, ge=1, description="features tried by refitting, at each step"
    )
    max_cases: int = Field(default=6000, ge=10, description="training cases that the search uses")
    images: Schedule = image_settings.FIXED_LIST_SCHEDULE


class RefineSettings(Schedules):
    """Improves on stage 2 for loss per money spent."""

    enabled: bool = True
    max_cases: int = Field(
        default=20_000, ge=10, description="training cases used; more are sampled"
    )
    tables: Schedule = _tables(4, 800, 1.5e-3)
    images: Schedule = image_settings.REFINE_SCHEDULE
