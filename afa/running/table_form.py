"""A table's cases, as users give them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from afa.core.schema import Schema
from afa.reading.tables.encoding import encode_value
from afa.reading.tables.possible_values import possible_range
from afa.reading.tables.spelling import listing

HINTS = {"numeric": "a number", "yes_no": "yes or no", "date": "YYYY-MM-DD"}
FORM_HINTS = {"first_of_pair": "two numbers, as in 120/80", "hours": "a time, as in 14:30"}


@dataclass(frozen=True)
class TableForm:
    schema: Schema

    def encode(self, feature: int, values: Mapping[str, Any]) -> np.ndarray:
        columns = [self.schema.columns[slot] for slot in self.schema.slots_of(feature)]
        return np.array([encode_value(c, values[c.name]) for c in columns], dtype=np.float32)

    def hint(self, column: str) -> str:
        found = next(c for c in self.schema.columns if c.name == column)
        hint = FORM_HINTS.get(found.form) or HINTS.get(found.kind) or listing(found.categories)
        detail = possible_range(found) or (found.unit and f"in {found.unit}")
        return f"{hint}, {detail}" if detail else hint

    def title(self, feature: int) -> str:
        name, columns = self.schema.features[feature].name, self.schema.features[feature].columns
        return name if columns == (name,) else f"{name} ({', '.join(columns)})"

    def description(self) -> dict[str, Any]:
        return {
            "features": [asdict(feature) for feature in self.schema.features],
            "columns": [
                {"name": c.name, "kind": c.kind, "categories": c.categories}
                for c in self.schema.columns
            ],
            "image": None,
        }
