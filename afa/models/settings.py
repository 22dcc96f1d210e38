"""The `classifier` section of `params.yaml`, and what every default schedule shares."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afa.core.sections import Schedule, Schedules, Section


def table_schedule(
    epochs: int, max_updates: int, learning_rate: float, batch_size: int = 64
) -> Schedule:
    return Schedule(
        epochs=epochs,
        max_updates=max_updates,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=0.01,
    )


def image_schedule(epochs: int, max_updates: int, learning_rate: float) -> Schedule:
    schedule = table_schedule(epochs, max_updates, learning_rate)
    return schedule.model_copy(update={"weight_decay": 0.05})


class BackboneSettings(Section):
    """The masked predictor for images."""

    name: Literal["patch_transformer", "vit", "cnn", "resnet18", "resnet50"] = Field(
        default="patch_transformer",
        description="patch_transformer, vit (pretrained), cnn, resnet18 or resnet50",
    )
    width: int = Field(
        default=0,
        ge=0,
        multiple_of=4,
        description="of patch_transformer; 0 for 96, or 48 on small data",
    )
    layers: int = Field(default=0, ge=0, description="likewise; 0 for 2, or more with `effort`")
    pretrained: bool = Field(default=False, description="start a ResNet from its ImageNet weights")
    weights: str | None = Field(
        default=None,
        min_length=1,
        description="a model's name on the hub, or a folder; null for vit's facebook/dinov2-small",
    )
    pretrained_rate: float = Field(
        default=0,
        ge=0,
        description="highest rate of pretrained layers; 0 for 1e-5 (vit) or 1e-4",
    )
    first_layers: int = Field(default=0, ge=0, description="vit keeps this many; 0 for all")
    max_images: int = Field(
        default=8000, ge=2, description="that a stage trains vit on, counting repeats"
    )
    enlarge: int = Field(
        default=1, ge=1, le=16, description="a ResNet sees the masked image this enlarged"
    )

    @property
    def is_resnet(self) -> bool:
        return self.name.startswith("resnet")

    @model_validator(mode="after")
    def _options_suit_the_network(self) -> Self:
        if self.enlarge > 1 and not self.is_resnet:
            raise ValueError(f"enlarge needs resnet18 or resnet50, not {self.name}")
        if (self.pretrained or self.weights) and not (self.is_resnet or self.name == "vit"):
            raise ValueError(f"pretrained weights need vit, resnet18 or resnet50, not {self.name}")
        return self


class ClassifierSettings(Schedules):
    """The model to explain, and the masked predictor, pretrained on random masks."""

    width: int = Field(default=128, ge=4, description="units per layer of the predictor for tables")
    dropout: float = Field(default=0.3, ge=0, lt=1, description="in the predictor for tables")
    prior: float = Field(
        default=1.0, ge=0, description="its L2 penalty is this over the training cases"
    )
    trees: int = Field(default=80, ge=1, description="most boosting rounds of the explained model")
    held_out_cases: int = Field(
        default=750, ge=0, description="with fewer validation cases, choices are cross-validated"
    )
    absence: bool = Field(
        default=True, description="whether a feature's being unavailable counts as evidence"
    )
    backbone: BackboneSettings = BackboneSettings()
    tables: Schedule = table_schedule(40, 1000, 3e-3)
    images: Schedule = image_schedule(20, 20_000, 4e-3)
