"""Which features resamples choose, which are twins, and whether more rows would matter."""

from dataclasses import replace

import numpy as np

from afa.choosing.stability import stability_of
from afa.core.method import Method
from afa.selectors.lists import FixedOrder
from tests import toy


class Undecided:
    def predict(self, state):
        return np.full((len(state.mask), 2), 0.5)


def stability(count, weights, order, twin=False, copies=1, label=None):
    random = np.random.default_rng(0)
    values = random.normal(size=(count, len(weights)))
    labels = (label(values) if label else values @ weights + random.normal(size=count)) > 0
    if twin:
        values[:, 1] = values[:, 0] + 0.1 * random.normal(size=count)
    schema = toy.plain_schema(len(weights), len(order))
    cases = toy.split(schema, values, labels).development
    cases = replace(cases, groups=cases.ids)[np.tile(np.arange(len(cases)), copies)]
    return stability_of(Method(schema, FixedOrder(order), Undecided()), cases)


def test_a_duplicated_test_is_named_and_shares_the_resamples():
    found = stability(1000, [1, 0, 1, 0, 0], [0, 2], twin=True)
    assert [sorted(pair) for pair in found.interchangeable] == [["x0", "x1"]]
    assert found.chosen["x2"] == 1 == found.chosen["x0"] + found.chosen["x1"]
    assert found.chosen["x1"] > 0.1 and found.more_rows == "equal_tests"


def test_more_rows_settle_what_few_leave_open_and_copies_do_not():
    weights = [0.6, 0.5, 0.4, 0.3, 0.2, 0.2, 0, 0]
    few, copied, many = (
        stability(count, weights, [0, 1, 2], copies=copies)
        for count, copies in ((120, 1), (120, 50), (12_000, 1))
    )
    assert few.more_rows == copied.more_rows == "better_tests"
    assert many.more_rows == "same_tests" and not many.interchangeable


def test_it_says_nothing_of_what_a_linear_model_cannot_see():
    found = stability(1000, [0] * 4, [0, 1], label=lambda values: values[:, 0] * values[:, 1])
    assert found.more_rows == "unknown"
    assert stability(100, [1, 1], []) is None
