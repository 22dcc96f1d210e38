"""Masks and targets of both stages, on one case whose ranking is 3, 1, 4, 0, 2."""

import numpy as np
import polars as pl
import torch

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.prices import to_units
from afa.core.state import STOP
from afa.models.training import Feeder
from afa.selectors.forward_selection import forward_selection, singly
from afa.selectors.lists import FixedOrder
from afa.selectors.rankings import Oracle, Rankings, order_by_value
from afa.steps.sequences import Sequences, StepMaker, hit_rate
from tests import toy

SCHEMA = toy.plain_schema(5, 4)
IMPORTANCE = np.array([[0.2, 0.7, 0.1, 0.9, 0.5]] * 2, dtype=np.float32)
RANKINGS = Rankings.of(SCHEMA, Cases.unlabelled(IMPORTANCE), IMPORTANCE)
# The second case cannot have features 1 and 2.
CASES = Cases(np.arange(2), np.float32([[0] * 5, [0, np.nan, np.nan, 0, 0]]), np.arange(2))


def steps(opening, policy=None):
    feeder = Feeder(SCHEMA, CASES, torch.device("cpu"))
    return StepMaker(SCHEMA, RANKINGS, opening, 4).make_plain(feeder, policy)


def test_stage_1_follows_the_opening_and_then_the_ranking():
    made = steps([4])
    assert made.bought.tolist() == made.targets.tolist() == [[4, 3, 1, 0], [4, 3, 0, STOP]]


def test_stage_2_keeps_its_target_until_the_policy_buys_it():
    made = steps([], FixedOrder([1, 2, 3, 0, 4]))
    assert made.bought.tolist() == [[1, 2, 3, 0], [3, 0, 4, STOP]]
    assert made.targets.tolist() == [[3, 3, 3, 4], [3, 4, 4, STOP]]


def test_the_hit_rate_counts_those_steps():
    trace = acquire(SCHEMA, FixedOrder([1, 2, 3, 0, 4]), None, CASES)
    assert hit_rate(SCHEMA, RANKINGS, [], CASES, trace) == 3 / 7


def test_the_oracle_also_runs_on_a_case_that_was_not_ranked():
    unranked = Cases(np.array([7]), CASES.values[:1], CASES.labels[:1])
    assert acquire(SCHEMA, Oracle(RANKINGS, [4]), None, unranked).order.tolist() == [[4, 3, 1, 0]]


def test_the_files_hold_names_and_money_and_load_again(tmp_path):
    made = steps([], FixedOrder([1, 2, 3, 0, 4]))
    Sequences([4], made, RANKINGS.names).save(tmp_path)
    RANKINGS.save(tmp_path / "rankings.parquet")
    second = pl.read_parquet(tmp_path / "train.parquet").row(1, named=True)
    assert (second["targets"], second["remaining"]) == (["x3", "x4", "x4"], [4, 3, 2])
    assert list(pl.read_parquet(tmp_path / "rankings.parquet")["names"][0][:2]) == ["x3", "x1"]

    loaded, rankings = Sequences.load(tmp_path), Rankings.load(tmp_path / "rankings.parquet")
    assert loaded.opening == [4] and rankings.names == RANKINGS.names
    assert loaded.train.bought.tolist() == made.bought.tolist()
    assert loaded.train.targets.tolist() == made.targets.tolist()
    assert loaded.train.remaining[0].tolist() == made.remaining[0].tolist()
    assert rankings.order.tolist() == [[3, 1, 4, 0, 2]] * 2


def test_prices_and_fees_shape_the_ranking():
    # age is free; then ward 0.1, salts 4.2, marker 7.7 and glucose 0.7 (fee 2.1), scan 30.
    importance = np.float32([[9, 0.01, 3, 0.1, 0.2, 6]])
    order = order_by_value(toy.clinic().schema, importance, importance > 0)
    # Glucose would trail the scan and the ward if the salts had not paid its fee.
    assert order.tolist() == [[2, 4, 5, 1, 3, 0]]


def test_forward_selection_goes_by_gain_per_price_within_the_budget():
    schema, worth = toy.clinic().schema, np.array([9, 0.1, 3, 1, 0.5, 4])

    def gains(order, fits, prices):
        return singly(fits, worth[fits])

    assert forward_selection(schema, gains, budget=to_units(10)) == (1, 2, 4)
    assert forward_selection(schema, gains, per_price=False, length=2) == (5, 2)
    assert forward_selection(schema, lambda *_: {}) == ()
