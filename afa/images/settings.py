"""The settings that only images use."""

from typing import Literal

from pydantic import Field

from afa.sections import Schedule, Section


class BackboneSettings(Section):
    """The masked predictor for images."""

    name: Literal["patch_transformer", "cnn", "resnet18", "resnet50"] = Field(
        "patch_transformer", description="patch_transformer, cnn, resnet18 or resnet50"
    )


def _schedule(epochs: int) -> Schedule:
    return Schedule(
        epochs=epochs, max_updates=5000, batch_size=128, learning_rate=2e-3, weight_decay=0.05
    )


CLASSIFIER_SCHEDULE = _schedule(20)
FAST_SHAP_SCHEDULE = _schedule(5)
STAGE1_SCHEDULE = _schedule(5)
STAGE2_SCHEDULE = _schedule(10)
FIXED_LIST_SCHEDULE = _schedule(20)
REFINE_SCHEDULE = _schedule(10)
