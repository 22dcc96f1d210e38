"""Every setting of training and evaluation, and overrides of them."""

from typing import Literal

from pydantic import Field

from afa.core.sections import Section
from afa.evaluation.settings import EvaluateSettings
from afa.methods.fixed_list.settings import FixedListSettings
from afa.methods.ranking.settings import (
    RankSettings,
    SequenceSettings,
    Stage1Settings,
    Stage2Settings,
)
from afa.methods.refine.settings import RefineSettings
from afa.methods.rivals.settings import RivalSettings
from afa.models.settings import ClassifierSettings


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
