"""The settings of the optional methods."""

from pydantic import Field, field_validator

from afa.budgeted.settings import ExactTreeSettings
from afa.core.sections import Schedule, Section, table_schedule
from afa.methods.catalog import METHODS
from afa.methods.spec import RIVALS_STAGE


def _rivals() -> list[str]:
    return [spec.name for spec in METHODS.values() if spec.stage == RIVALS_STAGE]


def _schedule(epochs: int, max_updates: int) -> Schedule:
    return table_schedule(epochs, max_updates, 2e-3, batch_size=128)


class RivalSettings(Section):
    """More methods for tables. exact_tree takes part only where its search fits its limit."""

    methods: tuple[str, ...] = Field(
        default=("exact_tree",), description=f"of {', '.join(_rivals())}"
    )
    exact_tree: ExactTreeSettings = ExactTreeSettings()
    width: int = Field(
        default=128, ge=4, description="units per layer of the gdfs and dime networks"
    )
    pretraining: Schedule = Field(default=_schedule(60, 1500), description="of their predictors")
    gdfs: Schedule = Field(default=_schedule(25, 400), description="at each of five temperatures")
    dime: Schedule = Field(
        default=_schedule(25, 400), description="at each of three exploration rates"
    )

    @field_validator("methods")
    @classmethod
    def _are_rivals(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = _rivals()
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names
