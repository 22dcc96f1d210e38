"""The `evaluate` section of `params.yaml`. The stage `select` reads all of it but `draws`."""

from pydantic import Field

from afa.core.schema import Schema
from afa.core.sections import Section


class EvaluateSettings(Section):
    """The choice of method and operating point on validation cases, and the test scores."""

    confidence: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="stop once a class is this probable; 1 spends the budget; null picks a level",
    )
    quality: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="AUROC, accuracy or R² to reach; null for ordering everything's",
    )
    tolerance: float = Field(
        default=0.005,
        ge=0,
        lt=1,
        description="a score this close to ordering everything counts as equal",
    )
    draws: int = Field(
        default=1000, ge=100, le=100_000, description="bootstrap resamples per paired interval"
    )
    max_cases: int = Field(
        default=5000,
        ge=10,
        description="sample for choices, priced curves and the shared predictor",
    )

    def stop_level(self, schema: Schema) -> float | None:
        return schema.task.stop_level(self.confidence)


SELECT_KEYS = [key for key in EvaluateSettings.model_fields if key != "draws"]
