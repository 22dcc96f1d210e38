"""The table that comes with scikit-learn, and so needs no download."""

from typing import TYPE_CHECKING

from afa.reading.presets.preset import TablePreset

if TYPE_CHECKING:
    import polars as pl


def _breast_cancer() -> "pl.DataFrame":
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    bundle = load_breast_cancer()
    frame = pl.DataFrame(bundle.data, schema=bundle.feature_names.tolist(), orient="row")
    return frame.with_columns(diagnosis=pl.Series(bundle.target_names[bundle.target].tolist()))


BREAST_CANCER = TablePreset(
    _breast_cancer, label="diagnosis", class_counts={"benign": 357, "malignant": 212}
)
