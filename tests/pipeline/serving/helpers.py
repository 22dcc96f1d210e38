import math
import resource
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from fastapi.testclient import TestClient

from afa.reading.tables.encoding import decode_value
from pipeline.serving.web import create_app

CHART = {"route": "west", "left": -1.0, "right": 0.5, "noise": 3, "smoker": "no", "age": 50}


@dataclass
class Evaluated:
    folder: Path
    methods: list[str]
    charts: list[dict]
    traces: pl.DataFrame
    ids: list[int]

    def trace(self, method, row):
        return self.traces.filter(method=method, case=self.ids[row])


def raw_rows(dataset):
    """The test cases as a user would type them."""
    return [
        {
            column.name: None if math.isnan(value) else decode_value(column, value)
            for column, value in zip(dataset.schema.columns, row, strict=True)
        }
        for row in dataset.test.values
    ]


def work_through(case, chart):
    while (feature := case.next_feature()) is not None:
        case.observe({column: chart[column] for column in feature.columns})
    return case


def bought(case):
    return [step.feature for step in case.steps[1:]]


@contextmanager
def files_limited_to(size):
    """Writing past `size` bytes fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def client(policy, budget=None):
    app = create_app(policy, budget, None, ["localhost"])
    return TestClient(app, base_url="http://localhost")
