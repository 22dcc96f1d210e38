"""Random problems with panels, fees, prerequisites, rounds and every kind of column."""

from dataclasses import replace
from functools import cache

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.tasks import softmax
from afa.selectors.flowchart.distilling import protocol_of
from afa.selectors.lists import FixedOrder
from afa.stopping.rounds import AllAtOnce
from tests.core.test_clinic_rules import random_schema

SEEDS = range(12)
KINDS = (
    {"unit": "mg/L"},
    {},
    {"kind": "categorical", "categories": tuple("ABCDEFG")},
    {"kind": "yes_no"},
    {"kind": "date"},
    {"form": "hours"},
)


class Truth:
    def __init__(self, function):
        self.function = function

    def predict(self, state):
        return self.function(state.known)


def listed(schema, function):
    """A policy that buys in the order of the features, and believes `function` of the values."""
    order = FixedOrder(np.flatnonzero(~schema.price_list.free).tolist())
    rounds = AllAtOnce(schema, schema.rounds) if schema.rounds else None
    return Method(schema, order, Truth(function)).stopping(rounds=rounds)


def split(schema, values, labels):
    cases = Cases(np.arange(len(values)), values.astype(np.float32), labels.astype(np.int64))
    return Dataset(schema, cases[0::3], cases[1::3], cases[2::3])


def _cells(column, random, count):
    if column.kind in ("categorical", "yes_no"):
        return random.integers(len(column.categories) or 2, size=count)
    if column.kind == "date":
        return random.integers(19_000, 19_200, count)
    if column.form == "hours":
        return random.integers(24 * 60, size=count) / 60
    return random.normal(size=count).round(1) * 10.0 ** random.integers(-3, 3)  # many on a cut


@cache
def world(seed):
    """A policy, its data and its protocol."""
    random, count, classes = np.random.default_rng(seed), 450, 2 + seed % 2
    schema = random_schema(random)
    penalties = random.integers(200, 600, (classes, classes)) * (1 - np.eye(classes))
    schema = replace(
        schema,
        classes=tuple(range(classes)),
        penalties=schema.penalties and tuple(map(tuple, penalties.tolist())),
        columns=tuple(replace(c, **KINDS[random.integers(len(KINDS))]) for c in schema.columns),
        rounds=(None, 1, 2, None, 3)[seed % 5],
    )
    values = np.column_stack([_cells(column, random, count) for column in schema.columns])
    mean, spread = values.mean(axis=0), values.std(axis=0)
    weights = random.normal(size=(schema.width, classes))

    def believed(known):
        return softmax(3 * np.nan_to_num(np.sin(1.5 * (known - mean) / spread)) @ weights)

    values = np.where(random.random(values.shape) < random.choice([0.01, 0.2]), np.nan, values)
    labels = (random.random((count, 1)) > believed(values).cumsum(axis=1)[:, :-1]).sum(axis=1)
    policy, data = listed(schema, believed), split(schema, values, labels)
    return policy, data, protocol_of(policy, data)
