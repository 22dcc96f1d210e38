"""Every setting of training and evaluation, and overrides of them."""

from typing import Literal

from pydantic import Field, field_validator

from afa.choosing.settings import EvaluateSettings
from afa.core.sections import Section
from afa.core.step import RIVALS_STAGE
from afa.graph import METHODS
from afa.models.settings import ClassifierSettings
from afa.selectors.settings import FixedListSettings, RefineSettings, RivalSettings
from afa.steps.settings import (
    RankSettings,
    SequenceSettings,
    Stage1Settings,
    Stage2Settings,
    StudentSettings,
)


def _rivals() -> list[str]:
    return [spec.name for spec in METHODS.values() if spec.stage == RIVALS_STAGE]


class ListedRivals(RivalSettings):
    """More methods; only gdfs runs on images. exact_tree takes part where its search fits."""

    methods: tuple[str, ...] = Field(
        default=("exact_tree",), description=f"of {', '.join(_rivals())}"
    )

    @field_validator("methods")
    @classmethod
    def _are_rivals(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = _rivals()
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names


class Settings(Section):
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto uses CUDA for images if present, and the CPU for tables"
    )
    effort: float = Field(
        default=1.0, gt=0, le=100, description="images: times the epochs; deepens on large data"
    )
    classifier: ClassifierSettings = ClassifierSettings()
    rank: RankSettings = RankSettings()
    sequences: SequenceSettings = SequenceSettings()
    stage1: Stage1Settings = Stage1Settings()
    stage2: Stage2Settings = Stage2Settings()
    fixed_list: FixedListSettings = FixedListSettings()
    rivals: ListedRivals = ListedRivals()
    refine: RefineSettings = RefineSettings()
    student: StudentSettings = StudentSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
