"""Over random prices, fees, prerequisites, rounds and known results, no rule is ever broken."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import expit

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prerequisites import Requirement
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.state import STOP, Plan
from afa.models.cross_fitting import Candidate
from afa.running.case import Case
from afa.selectors.lists import FixedOrder
from afa.stopping import training
from afa.stopping.rounds import AllAtOnce

SEEDS = range(40)


@dataclass(frozen=True)
class Linear:
    """A selector and predictor that any known value moves, and any absence if it reads that."""

    weights: np.ndarray  # [width + features, features + 1]
    reads_absence: bool

    def outputs(self, state):
        inputs = np.hstack([np.nan_to_num(state.known), state.unavailable * self.reads_absence])
        return inputs @ self.weights

    def score(self, state):
        return self.outputs(state)[:, 1:].round(6)

    def predict(self, state):
        second = expit(self.outputs(state)[:, 0].round(6))
        return np.stack([1 - second, second], axis=1)


@dataclass(frozen=True)
class World:
    method: Method
    cases: Cases
    given: np.ndarray  # [cases, width]

    @property
    def schema(self):
        return self.method.schema

    def run(self, values=None):
        cases = self.cases if values is None else replace(self.cases, values=values)
        return self.method.run(cases, given=self.given)

    def chart(self, row, slots=slice(None)):
        names = np.array([column.name for column in self.schema.columns])[slots].tolist()
        return dict(zip(names, self.cases.values[row, slots].tolist(), strict=True))

    def start(self, row):
        return Case(self.method, self.schema.budget, self.chart(row, self.given[row]))


def random_schema(random):
    fees, features, requirements = dict(zip("ab", random.integers(0, 9, 2), strict=True)), [], []
    for index in range(random.integers(2, 8)):
        columns = tuple(f"x{index}{part}" for part in "pq"[: random.choice([1, 1, 2])])
        group, price = random.choice([None, "a", "b"]), int(random.integers(1, 10))
        if index and random.random() < 0.15:
            features.append(Feature(f"x{index}", columns, 0))
            continue
        for earlier in features:
            if random.random() < 0.25:
                column = earlier.columns[0] if random.random() < 0.5 else None
                requirements.append(Requirement(f"x{index}", earlier.name, column))
        features.append(Feature(f"x{index}", columns, price, group, int(fees.get(group, 0))))
    features = tuple(features[index] for index in random.permutation(len(features)))
    return Schema(
        "y",
        (0, 1),
        features,
        int(random.integers(5, 50)),
        priced=True,
        penalties=((0, 200), (300, 0)) if random.random() < 0.5 else None,
        columns=tuple(Column(name) for feature in features for name in feature.columns),
        requirements=tuple(requirements),
    )


def random_world(seed):
    random = np.random.default_rng(seed)
    schema = random_schema(random)
    values = random.normal(size=(30, schema.width)).astype(np.float32)
    values[random.random(values.shape) < 0.2] = np.nan
    cases = Cases(np.arange(30), values, np.arange(30) % 2)
    shape = schema.width + len(schema.features), len(schema.features) + 1
    part = Linear(random.normal(size=shape), reads_absence=bool(seed % 2))
    method, count = (
        Candidate(schema, part, part).stopping(level=random.choice([None, 0.9])),
        random.integers(1, 4),
    )
    if seed % 3 == 1:
        method = method.stopping(rounds=AllAtOnce(schema, int(count)))
    elif seed % 3 == 2:
        method = training.in_rounds(method, cases, int(count), seed)
    return World(method, cases, random.random(values.shape) < random.choice([0, 0.3]))


@pytest.fixture(scope="module")
def worlds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "TREES", 8)
        return [random_world(seed) for seed in SEEDS]


def test_no_rule_is_broken(worlds):
    seen = {"prerequisite": 0, "second fee": 0, "part of a panel": 0}
    for world in worlds:
        schema, trace, rounds = world.schema, world.run(), world.method.stop.rounds
        names = [column.name for column in schema.columns]
        for row, values in enumerate(world.cases.values):
            filled = {name for name, value in zip(names, values, strict=True) if value == value}
            had = filled & {n for n, given in zip(names, world.given[row], strict=True) if given}
            had |= filled & {c for f in schema.features if not f.price for c in f.columns}
            done = {f.name for f in schema.features if had >= {*f.columns}}
            done |= {f.name for f in schema.features if not f.price and had & {*f.columns}}
            bill, fees, numbers = 0, [], trace.step_rounds[row]
            assert not rounds or trace.by_ask.step_rounds[row].max(initial=0) <= rounds.count
            for number in np.unique(numbers[numbers > 0]):
                bought = [schema.features[f] for f in trace.order[row, numbers == number]]
                for feature in bought:
                    assert feature.price and filled & {*feature.columns} - had
                    for need in (r for r in schema.requirements if r.feature == feature.name):
                        assert need.column in had if need.column else need.required in done
                        seen["prerequisite"] += 1
                    seen["part of a panel"] += bool(had & {*feature.columns})
                due = {(f.group, f.group_fee) for f in bought if f.group}
                seen["second fee"] += bool(rounds and due & {*fees})
                fees += due if rounds else due - {*fees}
                bill += sum(feature.price for feature in bought)
                had |= filled & {column for feature in bought for column in feature.columns}
                done |= {feature.name for feature in bought}
            assert trace.spent[row, -1] == bill + sum(fee for _, fee in fees) <= schema.budget
    assert min(seen.values()) > 10


def test_no_result_is_used_before_its_round_ends(worlds):
    changed = 0
    for world in (world for world in worlds if world.method.stop.rounds):
        schema, asks = world.schema, world.run().by_ask
        for number in range(1, asks.step_rounds.max(initial=0) + 1):
            earlier = np.where((asks.step_rounds < number), asks.order, STOP)
            seen = (earlier[..., None] == schema.owners).any(axis=1)
            seen |= world.given | schema.price_list.free[schema.owners]
            others = np.where(np.random.default_rng(0).random(seen.shape) < 0.3, np.nan, 1.5)
            again = world.run(np.where(seen, world.cases.values, others).astype(np.float32)).by_ask
            steps = max(asks.order.shape[1], again.order.shape[1])
            one, other = asks.padded(steps), again.padded(steps)
            so_far = [(t.step_rounds > 0) & (t.step_rounds <= number) for t in (one, other)]
            np.testing.assert_array_equal(*so_far)
            np.testing.assert_array_equal(one.order[so_far[0]], other.order[so_far[0]])
            before = (trace.probabilities[:, :-1][so_far[0]] for trace in (one, other))
            np.testing.assert_array_equal(*before)
            changed += (one.probabilities[:, -1] != other.probabilities[:, -1]).any()
    assert changed > 10


@pytest.mark.parametrize("whole_rounds", [True, False])
def test_a_live_case_equals_its_row_of_a_batch(worlds, whole_rounds):
    endings = set()
    for world in worlds:
        trace, schema = world.run(), world.schema
        for row in range(4):
            case, chart = world.start(row), world.chart(row)
            while features := case.next_round():
                assert case.stopped is None and features[0].name in case.reason
                features = features if whole_rounds else features[-1:]
                case.observe({column: chart[column] for f in features for column in f.columns})
            bought = [schema.features[f].name for f in trace.order[row, : trace.lengths[row]]]
            arrange = list if whole_rounds else sorted
            assert arrange(step.feature for step in case.steps[1:]) == arrange(bought)
            assert case.spent == trace.spent[row, -1]
            steps = [list(step.probabilities.values()) for step in case.steps]
            np.testing.assert_allclose(steps, trace.probabilities[row, : len(steps)], atol=1e-6)
            assert case.reason.stopped == case.stopped
            endings.add(case.stopped)
    assert endings == {"decided", "budget", "rounds", "unavailable"}


def test_whatever_is_entered_the_rules_hold_and_a_refusal_records_nothing(worlds):
    refusals = set()
    for seed, world in enumerate(worlds):
        random, schema, case = np.random.default_rng(seed), world.schema, world.start(0)
        for _ in range(12):
            features = [schema.features[f] for f in random.choice(len(schema.features), 2)]
            entry = {c: random.choice([None, 1, 1]) for f in features for c in f.columns}
            before = case.steps, case.next_round(), case.affordable, case.reason
            try:
                case.observe(entry)
            except InputError as error:
                refusals |= {w for w in ("budget", "round", "results of") if w in str(error)}
                assert (case.steps, case.next_round(), case.affordable, case.reason) == before
            names = [step.feature for step in case.steps[1:]]
            assert case.spent <= schema.budget and len(set(names)) == len(names)
            assert (
                not world.method.stop.rounds
                or len(case._entries.ended) <= world.method.stop.rounds.count
            )
            assert set(case.next_round()) <= set(case.affordable)
    assert len(refusals) == 3


def chain(budget):
    """A biopsy that needs a scan, and a cheap swab."""
    features = tuple(
        Feature(name, (name,), price) for name, price in (("biopsy", 50), ("scan", 30), ("swab", 5))
    )
    columns = tuple(Column(feature.name) for feature in features)
    needs = (Requirement("biopsy", "scan"),)
    return Schema("y", (0, 1), features, budget, True, columns=columns, requirements=needs)


@pytest.mark.parametrize(
    ("budget", "rounds", "scan", "given", "bought"),
    [
        (85, None, 1, False, [1, 0, 2]),
        (79, None, 1, False, [2]),  # the scan alone would be wasted
        (85, None, np.nan, False, [2]),
        (50, None, 1, True, [0]),
        (85, 1, 1, False, [2]),
        (85, 2, 1, False, [1, 2, 0]),
        (80, 2, 1, False, [1, 0]),  # the biopsy's money is set aside
    ],
)
def test_a_prerequisite_is_ordered_only_if_what_needs_it_can_follow(
    budget, rounds, scan, given, bought
):
    schema, cases = chain(budget), Cases.unlabelled(np.array([[1, scan, 1]], dtype=np.float32))
    known, planner = np.array([False, given, False]), rounds and AllAtOnce(schema, rounds)
    trace = acquire(schema, FixedOrder([0, 2]), None, cases, given=known, rounds=planner)
    assert trace.order[0].tolist() == bought


@pytest.mark.parametrize(("budget", "features"), [(85, [1, 0]), (34, [1, 2]), (85, [2, 2])])
def test_the_loop_refuses_a_round_that_breaks_a_rule(budget, features):
    class Reckless:
        count = 2

        def plan(self, state, choices):
            return Plan(np.array([features]), np.array([features]), np.array([STOP]))

    cases = Cases.unlabelled(np.ones((1, 3), dtype=np.float32))
    with pytest.raises(ValueError, match="order"):
        acquire(chain(budget), FixedOrder([0, 1, 2]), None, cases, rounds=Reckless())
