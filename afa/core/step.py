"""What `afa.graph` knows of a step of training. Code is named, as most of it needs torch."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Reference = str  # "package.module:name"

RIVALS_STAGE = "rivals"
# Steps of this stage are not stored: they are made from the others when methods are compared.
LAST_STAGE = "select"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One result of training."""

    name: str
    # By modality: (dataset, *needs, the stage's settings, run) → the result; None if it cannot be.
    # It has none if `select` derives it from the other methods.
    trainers: Mapping[str, Reference] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # the trainer's keyword arguments
    stage: str = RIVALS_STAGE  # the DVC stage, and the section of the settings
    needs: tuple[str, ...] = ()  # names of earlier steps
    sections: tuple[str, ...] = ()  # other stages' settings, which the trainer gets by keyword
    in_subfolder: bool = False  # of its stage's folder, as a rival always is
    file: str | None = None  # where it is stored, if not in its stage's folder
    stored_as: Reference | None = None  # a class with `save` and `load`, if it is no `Part`
    enabled: Callable[[Any], bool] = lambda settings: True

    @property
    def output(self) -> str:
        """The file or folder that its stage writes."""
        return self.file or self.stage

    @property
    def path(self) -> str:
        nested = self.in_subfolder or self.stage == RIVALS_STAGE
        return f"{self.output}/{self.name}" if nested else self.output

    def is_wanted(self, modality: str, settings: Any) -> bool:
        """`settings` are those of its stage."""
        listed = self.stage != RIVALS_STAGE or self.name in settings.methods
        return modality in self.trainers and listed and self.enabled(settings)


@dataclass(frozen=True, kw_only=True)
class MethodSpec(Step):
    """A step whose result is a `Method`."""

    description: str  # for the report
    adapts: bool = True  # whether it may order differently for different cases
    stops: bool = True  # whether it is given the rule that stops when no price is worth paying
    self_contained: bool = False  # whether it brings its own probabilities and stopping
    control: bool = False  # scored for comparison, and never saved
    imitates: bool = False  # whether it learns from the rankings, and so has a hit rate
    caveat: str = ""  # printed beside its figures


def module_of(reference: Reference) -> str:
    return reference.partition(":")[0]


def resolve(reference: Reference) -> Any:
    return pkgutil.resolve_name(reference)
