"""The `classifier` section of `params.yaml`."""

from pydantic import Field

from afa.core.sections import Schedule, Schedules, image_schedule, table_schedule
from afa.models.images.settings import BackboneSettings


class ClassifierSettings(Schedules):
    """The model to explain, and the masked predictor, pretrained on random masks."""

    width: int = Field(default=128, ge=4, description="units per layer of the predictor for tables")
    dropout: float = Field(default=0.3, ge=0, lt=1, description="in the predictor for tables")
    prior: float = Field(
        default=1.0, ge=0, description="its L2 penalty is this over the training cases"
    )
    trees: int = Field(default=200, ge=1, description="most boosting rounds of the explained model")
    backbone: BackboneSettings = BackboneSettings()
    tables: Schedule = table_schedule(40, 1000, 3e-3)
    images: Schedule = image_schedule(20, 5000, 4e-3)
