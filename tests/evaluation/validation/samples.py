"""Policies that need no training, tables for them, and decisions made up directly."""

from dataclasses import replace

import numpy as np
import polars as pl

from afa import Policy
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.metrics.measure import Decided
from afa.reading.cells.encoding import decode_value
from afa.running.validating import read_labelled, validate
from tests import toy
from tests.evaluation.handmade import methods, routed


def as_table(schema, cases):
    cells = {
        column.name: [None if np.isnan(v) else decode_value(column, v) for v in values]
        for column, values in zip(schema.columns, cases.values.T, strict=True)
    }
    return pl.DataFrame(cells | {schema.label: [schema.classes[i] for i in cases.labels]})


def validated(method, table, budget=None, **reading):
    return validate(method, "stage2", read_labelled(method, table, **reading), budget)


def clinic(count=400, classes=("well", "ill"), **schema_fields):
    """A policy, the table that it trained on, and a new one."""
    data = routed(count, missing=0.05, classes=classes)
    schema = replace(data.schema, **schema_fields)
    method = replace(
        SavedMethod.of(methods(schema)["stage2"]), profile=TrainingProfile.of(schema, data.train)
    )
    return Policy(method, "stage2"), as_table(schema, data.train), as_table(schema, data.test)


def made_up(count, classes=2, seed=0, signal=1.5, **schema_fields):
    """Calibrated probabilities, with ties. `signal` is a number or [cases, 1]."""
    random = np.random.default_rng(seed)
    odds = np.exp((signal * random.normal(size=(count, classes))).round(1))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    labels = (random.random((count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    schema = replace(toy.plain_schema(3, 3, classes), **schema_fields)
    threshold, spent = 0.5 if classes == 2 else None, random.integers(4, size=count).astype(float)
    return Decided(schema, 3, threshold, labels, probabilities.argmax(axis=1), probabilities, spent)
