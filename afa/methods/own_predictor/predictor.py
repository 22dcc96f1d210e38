"""A user's model, given the known values as a data frame that it can take."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.foreign import Foreign
from afa.core.losses import softmax
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import State
from afa.models.tables.numbers import Spread

if TYPE_CHECKING:
    import pandas as pd

# A forest may say 0, which no temperature could mend.
FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Presentation(Part, kind="presentation"):
    schema: Schema
    as_text: bool  # categories; else each is a column of zeros and ones
    fill: np.ndarray | None  # [columns]: for what is unknown, if the model cannot take gaps

    def frame(self, values: np.ndarray) -> "pd.DataFrame":
        import pandas as pd

        columns: dict[str, Any] = {}
        for index, column in enumerate(self.schema.columns):
            cells, unknown = values[:, index].astype(np.float64), np.isnan(values[:, index])
            filled = cells if self.fill is None else np.where(unknown, self.fill[index], cells)
            if not column.categories:
                columns[column.name] = filled
            elif self.as_text:
                names = np.array([*column.categories, np.nan], dtype=object)
                columns[column.name] = names[np.nan_to_num(filled, nan=-1).astype(np.int64)]
            else:  # an unknown category is none of them; names such as "<5" would upset some models
                codes = range(len(column.categories))
                columns |= {f"{column.name}__{code}": 1.0 * (cells == code) for code in codes}
        return pd.DataFrame(columns)


@dataclass(frozen=True, eq=False)
class OwnPredictor(Part, kind="own_predictor"):
    schema: Schema
    model: Foreign
    presentation: Presentation
    spread: Spread | None = None  # of a regressor

    def predict(self, state: State) -> np.ndarray:
        return self.probabilities(state.known)

    def probabilities(self, known: np.ndarray) -> np.ndarray:
        """[cases, columns] with NaN for unknown → [cases, classes]."""
        model, frame = self.model.held, self.presentation.frame(known)
        if self.schema.numbers and self.spread:
            return self.spread.around(self.schema.numbers.standardised(model.predict(frame)))
        classes = np.array(self.schema.classes)
        found = np.full((len(known), len(classes)), FLOOR / len(classes), dtype=np.float32)
        found += (
            (1 - FLOOR) * _own_probabilities(model, frame) @ (model.classes_[:, None] == classes)
        )
        return found


def _own_probabilities(model: Any, frame: "pd.DataFrame") -> np.ndarray:
    """[cases, the classes that it has seen]. Calibration gives mere scores their temperature."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(frame))
    if not hasattr(model, "decision_function"):
        return model.predict(frame)[:, None] == model.classes_
    scores = model.decision_function(frame)
    return softmax(np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores)
