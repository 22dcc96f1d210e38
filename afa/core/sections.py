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


class Schedules(Section):
    tables: Schedule
    images: Schedule

    def schedule(self, schema: Schema) -> Schedule:
        return self.images if schema.image else self.tables
