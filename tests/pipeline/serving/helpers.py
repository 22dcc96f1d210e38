import math
import resource
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
from fastapi.testclient import TestClient

from afa.core.prerequisites import Requirement
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.policy import Policy
from afa.reading.cells.encoding import decode_value
from afa.stopping.rounds import AllAtOnce
from pipeline.serving.messages import Identity
from pipeline.serving.service import Service
from pipeline.serving.web import create_app
from tests.evaluation.handmade import methods, routed

CHART = {"route": "west", "left": -1.0, "right": 0.5, "noise": 3, "smoker": "no", "age": 50}
IDENTITY = Identity(id="0123456789abcdef", method="stage2", afa="0.1.0")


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


def ward_policy(rounds=None, penalties=((0, 100), (400, 0))):
    """The handmade policy with units, ranges, minutes, a prerequisite and training bounds."""
    dataset = routed(100, penalties=penalties)
    changes = {
        "age": {"unit": "years", "low": 0, "high": 120},
        "left": {"unit": "mU/l", "low": -50, "high": 50},
    }
    schema = replace(
        dataset.schema,
        budget=40,
        columns=tuple(replace(c, **changes.get(c.name, {})) for c in dataset.schema.columns),
        requirements=(Requirement("noise", "route"),),
        minutes=(1, 45, 45, 10, 0),
    )
    method = replace(
        SavedMethod.of(methods(schema)["stage2"]),
        profile=TrainingProfile.of(schema, dataset.train),
    ).stopping(rounds=rounds and AllAtOnce(schema, rounds))
    return Policy(method, "stage2")


def client(policy, budget=None):
    app = create_app(Service(policy, IDENTITY, budget), ["localhost"])
    return TestClient(app, base_url="http://localhost")
