"""What every section of `params.yaml` is built from."""

from pydantic import BaseModel, ConfigDict, Field

from afa.core.schema import Schema


class Section(BaseModel):
    """A field's description becomes its comment in `params.yaml`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Schedule(Section):
    epochs: int = Field(ge=1, description="passes over the training cases")
    max_updates: int = Field(ge=1, description="cuts the epochs short on large data")
    batch_size: int = Field(ge=2, description="cases per update")
    learning_rate: float = Field(gt=0, description="Adam's peak rate; it decays along a cosine")
    weight_decay: float = Field(ge=0, description="decoupled, as in AdamW")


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


# The fixed list, `refined` and `gdfs` train one backbone alike, and so differ only in adapting.
PATCH_SCHEDULE = image_schedule(15, 12_000, 3e-3)


class Schedules(Section):
    tables: Schedule
    images: Schedule

    def schedule(self, schema: Schema) -> Schedule:
        schedule: Schedule = getattr(self, schema.modality)
        return schedule
