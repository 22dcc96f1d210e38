"""How users give and are asked for values: one form for tables, and one for images."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from afa.core.schema import Schema
from afa.running.image_form import ImageForm
from afa.running.table_form import TableForm


class Form(Protocol):
    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        """One feature's float32 values, from raw ones by column; NaN for missing."""

    def hint(self, column: str) -> str:
        """What to type for it."""

    def title(self, feature: int) -> str:
        """Its name, with what it covers."""

    def description(self) -> dict[str, Any]:
        """The keys `features`, `columns` and `image` of the JSON route."""


def form_of(schema: Schema) -> Form:
    forms: dict[str, type[TableForm | ImageForm]] = {"tables": TableForm, "images": ImageForm}
    return forms[schema.modality](schema)
