"""The search for columns that say which others matter."""

import numpy as np
import pytest

from afa.models.tables.gates import GateSearch

CASES, COLUMNS, FIRST, SECOND = 1200, 40, 33, 21

GATES = {
    "a category": (lambda x: x[:, FIRST].astype(int), {FIRST}),
    "a threshold": (lambda x: (x[:, SECOND] > 0.6).astype(int), {SECOND}),
    "two gates": (lambda x: 2 * (x[:, FIRST] == 0) + (x[:, SECOND] > 0), {FIRST, SECOND}),
    "their agreement": (lambda x: (x[:, 30] * x[:, SECOND] > 0).astype(int), {30, SECOND}),
}


def table(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(CASES, COLUMNS)).astype(np.float32)
    values[:, FIRST] = random.integers(3, size=CASES)
    return values, random.integers(2, size=CASES)


@pytest.mark.parametrize("kind", GATES)
def test_gates_are_found_among_the_last_columns(kind):
    (values, labels), (cell_of, gates) = table(0), GATES[kind]
    cells = cell_of(values)
    values[np.arange(CASES), cells] += 2 * labels - 1
    found = GateSearch(values, labels).best()
    assert {gate.column for gate in found.gates} == gates
    assert set(found.responders[: cells.max() + 1]) == set(cells)


@pytest.mark.parametrize("seed", range(6))
def test_columns_that_add_up_have_no_gate_and_no_hidden_pair(seed):
    values, labels = table(seed)
    values[:, :6] += labels[:, None] * np.linspace(0, 1.5, 6)
    values[np.random.default_rng(seed).random(values.shape) < 0.05] = np.nan
    search = GateSearch(values, labels)
    assert search.best() is None and search.hidden_pairs(3) == []


def test_a_pair_that_only_works_together_is_found():
    values, _ = table(0)
    labels = (values[:, 7] * values[:, 28] > 0).astype(int)
    assert GateSearch(values, labels).hidden_pairs(3) == [(7, 28)]
