"""Every setting of training and evaluation, and overrides of them."""

from typing import Literal

from pydantic import Field

from afa.core.sections import Section
from afa.evaluation.settings import EvaluateSettings
from afa.methods.rivals.settings import RivalSettings
from afa.settings import (
    ClassifierSettings,
    FixedListSettings,
    RankSettings,
    RefineSettings,
    SequenceSettings,
    Stage1Settings,
    Stage2Settings,
)


class Settings(Section):
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto uses CUDA if present"
    )
    classifier: ClassifierSettings = ClassifierSettings()
    rank: RankSettings = RankSettings()
    sequences: SequenceSettings = SequenceSettings()
    stage1: Stage1Settings = Stage1Settings()
    stage2: Stage2Settings = Stage2Settings()
    fixed_list: FixedListSettings = FixedListSettings()
    rivals: RivalSettings = RivalSettings()
    refine: RefineSettings = RefineSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
