"""The service's requests and answers, which are also its OpenAPI schemas, and who gave them."""

from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from afa.core.layouts import ColumnKind
from afa.core.schema import Label
from afa.policy import Policy, id_of
from afa.running.reasons import Stopped
from afa.saved import load
from afa.storage.policy_folder import MANIFEST_FILE

MAX_REQUEST_BYTES = 2 * 1024**2
MAX_BATCH_CASES = 1000

# The library checks values, as it does for every other way in; so these types only describe them.
_CELL = {"type": ["number", "string", "boolean", "null"]}
_PIXELS = {"type": "array", "items": {"type": ["integer", "array"]}}
Value = Annotated[Any, WithJsonSchema({"anyOf": [_CELL, _PIXELS]})]
Values = dict[str, Value]
Image = Annotated[list[Any], WithJsonSchema(_PIXELS)]
Probabilities = Annotated[dict[str, float], Field(description="By class; empty for a number")]
Interval = Annotated[tuple[float, float] | None, Field(description="Of a number, at 90%")]


class Identity(BaseModel):
    id: str = Field(description=f"The start of the SHA-256 of the policy's `{MANIFEST_FILE}`")
    method: str = Field(description="The method that was saved, such as `refined`")
    afa: str = Field(description="The version of afa that runs it")


def load_identified(folder: Path, trusted: Collection[str] = ()) -> tuple[Policy, Identity]:
    policy = load(folder, trusted=trusted)
    return policy, Identity(id=id_of(policy), method=policy.name, afa=metadata.version("afa"))


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    budget: float | None = Field(default=None, description="By default, that of `afa serve`")
    confidence: float | None = Field(default=None, description="Stop once a class is this probable")
    width: float | None = Field(
        default=None, description="Stop once a number's interval is no wider"
    )
    policy_id: str | None = Field(
        default=None, description="If given, another policy answers with 409"
    )


class CaseRequest(Request):
    case_id: str | int | None = Field(None, description="The case's id in the server's `--log`")
    chart: Values = Field({}, description="Results that were known already, and so are free")
    known: Values | list[Values] = Field(
        {},
        description="Results that were bought, by column; null if one cannot be had. A list gives "
        "their order, and holds at most twice as many objects as there are features",
    )
    whole_rounds: bool = Field(
        False, description="Each object in `known` is one whole round, whatever was suggested"
    )

    @property
    def observations(self) -> list[Values]:
        return self.known if isinstance(self.known, list) else [self.known]


class BatchRequest(Request):
    cases: list[Values | Image] = Field(
        min_length=1,
        max_length=MAX_BATCH_CASES,
        description="Raw values by column; or whole images, as [height][width][channels] of 0–255",
    )
    case_ids: list[str | int] | None = Field(None, description="Their ids in the server's `--log`")
    chart: list[str] = Field([], description="Columns or panels that are free wherever filled")
    allow: list[str] = Field([], description="Columns to use though they have moved as a whole")


class Answer(BaseModel):
    policy: Identity


class Refusal(Answer):
    error: str


class Health(Answer):
    status: Literal["ok"]


class Offer(BaseModel):
    name: str
    columns: list[str]
    price: float


class Step(BaseModel):
    feature: str | None = Field(description="Null at step 0, which is before any purchase")
    spent: float
    probabilities: Probabilities
    prediction: float | None = Field(None, description="Of a number")
    interval: Interval = None


class Outcome(BaseModel):
    decision: Label | None = Field(description="The class or number; in a batch, see `alerts`")
    probabilities: Probabilities
    interval: Interval = None
    spent: float


class Alert(BaseModel):
    kind: Literal["critical", "unusual"]
    columns: list[str]
    text: str


class CaseAnswer(Answer, Outcome):
    next: Offer | None = Field(description="The first of `round`; null when it is time to decide")
    round: list[Offer] = Field(description="To order together. The first pays a shared fee")
    reason: str = Field(description="Why this order, or why this stop and decision")
    stopped: Stopped | None
    alerts: list[Alert] = Field(description="With any, a clinician must see the case")
    steps: list[Step]
    affordable: dict[str, float] = Field(description="What can be entered now, with its price")
    chart: list[str] = Field(description="The columns that were taken as known already")
    results: list[str] = Field(description="The other columns that have a result")
    unusual: dict[str, str] = Field(description="By column: a query of a far-out value")
    warning: str = Field(default="", description="Only if these limits void a sensitivity target")


class Result(Outcome):
    case: int = Field(description="Its place in `cases`, from 0")
    features: list[str] = Field(description="What was bought, in order")
    alerts: str | None = Field(None, description="Why a clinician must see the case, or null")


class BatchAnswer(Answer):
    results: list[Result]
    warnings: list[str] = Field(description="Such as a count of far-out values")


class Threshold(BaseModel):
    decided: Label = Field(serialization_alias="class")
    probability: float


class FeatureDescription(Offer):
    group: str | None
    group_fee: float
    requires: list[str] = Field(description="Features whose results must be in first")
    minutes: float | None = Field(description="Until its result")
    top: int = Field(0, description="Only of an image's patch, in pixels, like `left` and `size`")
    left: int = 0
    size: int = 0


class ColumnDescription(BaseModel):
    name: str
    kind: ColumnKind
    categories: list[str]
    unit: str | None
    low: float | None = Field(description="The least possible value; a date is days since 1970")
    high: float | None
    hint: str = Field(description="What to type, with the unit and the possible values")


class ImageDescription(BaseModel):
    height: int
    width: int
    channels: int


class NumberDescription(BaseModel):
    least: float = Field(description="In the training rows, like `most`")
    most: float
    decimals: int = Field(description="That a prediction is worth showing with")
    width: float | None = Field(description="A case stops once its interval is no wider")
    error_price: float | None


class Description(Answer):
    method: str
    label: str
    classes: list[Label] = Field(description="Empty for a number")
    number: NumberDescription | None = Field(None, description="Only if the label is one")
    budget: float
    confidence: float | None
    rounds: int | None = Field(description="The most a case may have; null for one test at a time")
    threshold: Threshold | None = Field(description="Only with a sensitivity target")
    decides_from: Threshold | None = Field(description="With two classes, whatever sets it")
    priced: bool
    penalties: list[list[float]] | None = Field(description="[true class][decided class]")
    features: list[FeatureDescription]
    columns: list[ColumnDescription]
    image: ImageDescription | None
