from dataclasses import dataclass, replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.columns import Column
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.methods.orders import FixedOrder
from pipeline.tracking.champion import judge, row_keys
from tests import toy


@dataclass
class Reads:
    """Believes in class 1 where a column has this value."""

    column: int
    value: float

    def predict(self, state):
        belief = 0.1 + 0.8 * (state.known[:, self.column] == self.value)
        return np.stack([1 - belief, belief], axis=1)


def schema_with(*wards):
    columns = (Column("x0", "categorical", wards), Column("x1"))
    return replace(toy.plain_schema(2, 1), columns=columns)


def reader(schema, column, value=1):
    return Method(schema, FixedOrder([column]), Reads(column, value))


SCHEMA = schema_with("b", "c")
LABELS = np.arange(100) % 2
# Column 0 is right on the first 30 rows only, and column 1 on the others only.
RIGHT = np.arange(100) < 30
CASES = Cases(np.arange(100), np.float32([LABELS == RIGHT, LABELS != RIGHT]).T, LABELS)
ALL = np.ones(100, dtype=bool)


def test_only_rows_that_the_champion_did_not_train_on_count():
    challenger, champion = reader(SCHEMA, 0), reader(SCHEMA, 1)

    assert not judge(challenger, champion, CASES, ALL, 1000).promote
    verdict = judge(challenger, champion, CASES, RIGHT, 1000)
    assert verdict.promote and "on 30 validation rows" in verdict.reason


def test_the_champion_stays_on_a_tie_on_too_few_rows_and_on_another_job():
    better, champion = reader(SCHEMA, 1), reader(SCHEMA, 0)
    richer = reader(replace(SCHEMA, budget=2), 1)

    assert judge(better, champion, CASES, ALL, 1000).promote
    assert not judge(champion, champion, CASES, ALL, 1000).promote
    assert not judge(better, champion, CASES, np.arange(100) > 95, 1000).promote
    assert judge(richer, champion, CASES, ALL, 1000).reason == "not comparable: the budget changed"


def test_a_new_category_does_not_handicap_the_champion():
    grown = schema_with("a", "b", "c")
    cases = replace(CASES, values=CASES.values + np.float32([1, 0]))

    verdict = judge(reader(grown, 0, 2), reader(SCHEMA, 0), cases, RIGHT, 1000)

    assert not verdict.promote and "1.0000 against 1.0000" in verdict.reason


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_rows_keep_their_keys_through_new_rows_categories_and_splits(seed):
    random = np.random.default_rng(seed)
    values = random.integers(2, size=(60, 2)).astype(np.float32)  # so most rows are repeats

    def keys_by_id(schema, values):
        cases = Cases(np.arange(len(values)), values, LABELS[: len(values)])
        rows = random.permutation(len(values))
        dataset = Dataset(schema, cases[rows[:20]], cases[rows[20:]], cases[:0])
        return np.concatenate(row_keys(dataset))[rows.argsort()]

    before = keys_by_id(SCHEMA, values[:40])
    after = keys_by_id(schema_with("a", "b", "c"), values + np.float32([1, 0]))

    assert (before == after[:40]).all() and len(set(after)) == 60
