"""The settings that only images use."""

from typing import Literal, Self

from pydantic import Field, model_validator

from afa.core.sections import Section


class BackboneSettings(Section):
    """The masked predictor for images."""

    name: Literal["patch_transformer", "cnn", "resnet18", "resnet50"] = Field(
        default="patch_transformer", description="patch_transformer, cnn, resnet18 or resnet50"
    )
    width: int = Field(
        default=0,
        ge=0,
        multiple_of=4,
        description="of patch_transformer; 0 for 96, or 48 on small data",
    )
    layers: int = Field(default=2, ge=1, description="of patch_transformer")
    pretrained: bool = Field(default=False, description="start a ResNet from its ImageNet weights")
    enlarge: int = Field(
        default=1, ge=1, le=16, description="a ResNet sees the masked image this enlarged"
    )

    @property
    def is_resnet(self) -> bool:
        return self.name.startswith("resnet")

    @model_validator(mode="after")
    def _only_resnets_are_pretrained_or_enlarged(self) -> Self:
        if (self.pretrained or self.enlarge > 1) and not self.is_resnet:
            raise ValueError(f"pretrained and enlarge need resnet18 or resnet50, not {self.name}")
        return self
