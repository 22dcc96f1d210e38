"""The code of the MLflow model. MLflow copies this file, and runs it on loading."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class PolicyModel(PythonModel):
    """afa is imported late, since logging runs this file too and should not wait for torch."""

    def load_context(self, context: Any) -> None:
        from afa.saved import load

        self.policy = load(context.artifacts["policy"])

    def predict(
        self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """A pandas frame of raw columns, or an array of images → the columns of `afa predict`."""
        from afa.batch import predict

        results = predict(self.policy, model_input, **(params or {}))
        # pandas would make NaN of an empty cell, and MLflow's server send that, which is no JSON.
        plain = [column for column in results if column.has_nulls() or column.name == "features"]
        return results.to_pandas().assign(
            **{column.name: pd.Series(column.to_list(), dtype=object) for column in plain}
        )


set_model(PolicyModel())
