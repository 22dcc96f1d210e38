import re
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.stop_rules import SensitivityRule
from afa.models.cross_fitting import ByFold, Candidate
from afa.selectors.lists import FixedOrder
from pipeline.tracking.champion import Contender, Verdict, _candidate, judge, row_keys
from tests import toy
from tests.interface.test_formats import unpack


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
    return Candidate(schema, FixedOrder([column]), Reads(column, value))


SCHEMA = schema_with("b", "c")
LABELS = np.arange(100) % 2
# Column 0 is right on the first 30 rows only, and column 1 on the others only.
RIGHT = np.arange(100) < 30
CASES = Cases(np.arange(100), np.float32([LABELS == RIGHT, LABELS != RIGHT]).T, LABELS)


def contender(method, cases=CASES, trained_on=()):
    """A row's key is its id."""
    return Contender(method, np.array(trained_on, np.uint64), {i: i for i in cases.ids.tolist()})


def verdict_of(challenger, champion, cases=CASES, trained_on=()):
    return judge(contender(challenger, cases), contender(champion, cases, trained_on), cases, 1000)


def scores(verdict):
    return [float(score) for score in re.findall(r"\d\.\d{4}", verdict.reason)]


def test_only_rows_that_the_champion_did_not_train_on_count():
    challenger, champion = reader(SCHEMA, 0), reader(SCHEMA, 1)

    assert not verdict_of(challenger, champion).promote
    verdict = verdict_of(challenger, champion, trained_on=range(30, 100))
    assert verdict.promote and "on 30 validation rows" in verdict.reason


def test_one_row_in_the_champion_s_training_rules_out_its_whole_group():
    pairs = replace(CASES, groups=CASES.ids // 2)
    verdict = verdict_of(reader(SCHEMA, 0), reader(SCHEMA, 1), pairs, range(30, 100, 2))
    assert verdict.promote and "on 30 validation rows" in verdict.reason


def test_the_champion_stays_on_a_tie_on_too_few_rows_and_on_another_job():
    better, champion = reader(SCHEMA, 1), reader(SCHEMA, 0)

    assert verdict_of(better, champion).promote
    assert not verdict_of(champion, champion).promote
    for kept in (range(92, 100), [31, *range(30, 100, 2)], []):
        trained_on = np.setdiff1d(CASES.ids, kept)
        assert "not comparable" in verdict_of(better, champion, trained_on=trained_on).reason
    for name, change in {
        "budget": {"budget": 2},
        "mean budget": {"mean_budget": 1},
        "rules of ordering": {"always": (SCHEMA.features[1].name,)},
        "sensitivity target": {"sensitivity": 0.9},
    }.items():
        verdict = verdict_of(reader(replace(SCHEMA, **change), 1), champion)
        assert verdict == Verdict(False, f"not comparable: the {name} changed")


def test_a_better_score_does_not_make_up_for_a_broken_promise():
    def promising(column, promised):
        rule = SensitivityRule(1, 0.0, 1e3, 1, 0.0, promised=promised)
        return reader(replace(SCHEMA, sensitivity=0.9), column).stopping(sensitivity=rule)

    assert verdict_of(promising(1, 0.9), promising(0, 0.92)).promote
    flags_everyone = promising(1, 0.9).stopping(
        sensitivity=SensitivityRule(1, -9.0, 1e3, 1, 0.0, promised=0.9)
    )
    assert not verdict_of(flags_everyone, promising(0, 0.92)).promote
    assert not verdict_of(promising(1, 0.8), promising(0, 0.92)).promote
    assert verdict_of(flags_everyone, promising(1, 0.8)).promote


def test_each_is_compared_at_its_saved_operating_point():
    schema = replace(SCHEMA, budget=2)
    thorough = Candidate(schema, FixedOrder([1, 0]), Reads(1, 1))
    thrifty = thorough.stopping(budget=1)
    cut_short = Candidate(schema, FixedOrder([0, 1]), Reads(1, 1)).stopping(budget=1)

    assert verdict_of(thrifty, thorough).promote
    assert not verdict_of(thorough, thrifty).promote
    assert not verdict_of(cut_short, thorough).promote
    assert verdict_of(thorough, cut_short).promote


@pytest.mark.parametrize("rows_per_patient", [1, 8])
def test_an_equal_challenger_seldom_wins_and_a_better_one_mostly_does(rows_per_patient):
    def wins(accuracy, seed):
        right = np.random.default_rng(seed).random((100, 2)) < [accuracy, 0.7]
        patients = np.arange(100).repeat(rows_per_patient)
        values = np.float32(LABELS[:, None] == right)[patients]
        cases = Cases(np.arange(len(patients)), values, LABELS[patients], patients)
        return verdict_of(reader(SCHEMA, 0), reader(SCHEMA, 1), cases).promote

    assert sum(wins(0.7, seed) for seed in range(100)) <= 6
    assert sum(wins(0.95, seed) for seed in range(20)) >= 18


def test_neither_is_judged_with_weights_that_a_row_fitted():
    """Each looks perfect by its pool, which fitted these rows, and is poor without them."""
    labels = np.arange(100) % 2
    cases = Cases(np.arange(100), np.float32([labels, labels]).T, labels)
    members = [Reads(0, 1), Reads(0, 0)]  # always right, always wrong

    def fitted_on(ids):
        unseen = replace(reader(SCHEMA, 0), predictor=ByFold(members, [ids]))
        return unseen.refitted(reader(SCHEMA, 0))

    assert scores(verdict_of(fitted_on(cases.ids), reader(SCHEMA, 0), cases)) == [0, 1]
    # In the champion's table, the same rows stood 500 further down.
    champion = Contender(fitted_on(cases.ids + 500), np.empty(0), {i: i + 500 for i in range(100)})
    verdict = judge(contender(reader(SCHEMA, 0)), champion, cases, 1000)
    assert verdict.promote and scores(verdict) == [1, 0]


def test_a_refined_champion_of_release_0_2_is_judged_out_of_fold_as_it_was(tmp_path):
    stored = unpack("format3_champion", tmp_path)
    champion = _candidate(stored / "policy", stored / "cross_fitted")
    then = np.load(stored / "validation.npz")
    found = champion.out_of_fold().run(Cases(then["ids"], then["values"], then["labels"]))
    np.testing.assert_array_equal(found.order, then["order"])
    np.testing.assert_allclose(found.probabilities[:, -1], then["probabilities"], atol=1e-4)


def test_a_new_category_does_not_handicap_the_champion():
    grown = schema_with("a", "b", "c")
    cases = replace(CASES, values=CASES.values + np.float32([1, 0]))

    verdict = verdict_of(reader(grown, 0, 2), reader(SCHEMA, 0), cases, range(30, 100))

    assert not verdict.promote and scores(verdict) == [1, 1]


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


def test_a_row_s_key_does_not_depend_on_what_was_filled_in():
    cases = replace(CASES, filled=np.tile([False, True], (100, 1)))
    redrawn = replace(cases, values=cases.values + np.float32([0, 1]))
    one, other = (row_keys(Dataset(SCHEMA, c[:60], c[60:80], c[80:])) for c in (cases, redrawn))
    assert np.array_equal(one[0], other[0])


def test_a_gain_in_one_draw_of_the_filled_in_results_is_not_enough():
    better, champion = reader(SCHEMA, 1), reader(SCHEMA, 0)
    agreeing = replace(CASES, redrawn=np.stack([CASES.values] * 2, axis=1))
    assert verdict_of(better, champion, agreeing).promote
    differing = replace(CASES, redrawn=np.stack([CASES.values, CASES.values[:, ::-1]], axis=1))
    assert not verdict_of(better, champion, differing).promote
