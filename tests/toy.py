"""Generated data sets, and settings that train on them in moments."""

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.sections import with_overrides
from afa.metrics.sweeps import outcomes_at
from afa.settings import Settings

_SHORT = {"tables": {"epochs": 2, "max_updates": 8}, "images": {"epochs": 2, "max_updates": 4}}

# Overrides in the shape of params.yaml.
TINY = {
    "classifier": {"width": 16, "trees": 10, "held_out_cases": 0, **_SHORT},
    "rank": {"fast_shap": _SHORT["images"]},
    "stage1": {"width": 16, "heads": 2, **_SHORT},
    "stage2": _SHORT,
    "fixed_list": {"candidates": 1, "images": _SHORT["images"]},
    "refine": _SHORT,
    "student": {"tables": _SHORT["tables"]},
}


def split(schema, values, labels):
    count = len(labels)
    cases = Cases(np.arange(count), values.astype(np.float32), labels.astype(np.int64))
    train, validation = int(0.6 * count), int(0.8 * count)
    return Dataset(schema, cases[:train], cases[train:validation], cases[validation:])


def plain_schema(width, budget, classes=2):
    names = [f"x{index}" for index in range(width)]
    features = tuple(Feature(name, (name,)) for name in names)
    columns = tuple(Column(name) for name in names)
    return Schema("y", tuple(range(classes)), features, budget, columns=columns)


def gated(count=300, branches=4, budget=3, seed=0):
    """Column 0 says which other column holds the label, and a little about the label itself."""
    random = np.random.default_rng(seed)
    gate = random.integers(branches, size=count)
    others = random.normal(size=(count, branches))
    labels = others[np.arange(count), gate] + 0.9 * (gate % 2 * 2 - 1) > 0
    return split(plain_schema(branches + 1, budget), np.column_stack([gate, others]), labels)


def clinic(count=400, seed=0, penalties=((0, 100), (300, 0))):
    """Prices, a free column, a panel, a shared fee, a category and missing values."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 7))
    values[:, 1] = random.integers(3, size=count)
    signal = np.where(values[:, 1] == 0, values[:, 2] + values[:, 3], 2 * values[:, 4])
    labels = signal + 0.5 * values[:, 0] + 0.3 * random.normal(size=count) > 0
    values[:, 4:6][random.random((count, 2)) < 0.1] = np.nan
    names = ("age", "ward", "sodium", "potassium", "marker", "glucose", "scan")
    columns = tuple(
        Column(n, "categorical", ("a", "b", "c")) if n == "ward" else Column(n) for n in names
    )
    features = (
        Feature("age", ("age",), 0),
        Feature("ward", ("ward",), 0.1),
        Feature("salts", ("sodium", "potassium"), 4.2, "blood", 2.1),
        Feature("marker", ("marker",), 7.7, "blood", 2.1),
        Feature("glucose", ("glucose",), 0.7, "blood", 2.1),
        Feature("scan", ("scan",), 30),
    )
    schema = Schema("ill", ("no", "yes"), features, 44.8, True, penalties, columns)
    return split(schema, values, labels)


def settings(overrides):
    return with_overrides(Settings, Settings().model_dump(), overrides, "test")


def curve(method, cases):
    """The score at each of the schema's budgets."""
    return outcomes_at(method, cases, method.schema.curve_budgets).scores()
