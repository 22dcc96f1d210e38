"""Over random mandatory features, conditions and panels that overlap, no rule is ever broken."""

from collections import Counter
from dataclasses import replace
from operator import ge, lt

import numpy as np
import pytest

from afa.core.acquisition import acquire
from afa.core.conditions import Comparison, Condition
from afa.core.dataset import Cases
from afa.core.errors import InputError
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.stop_rules import SensitivityRule
from afa.metrics.sweeps import outcomes_at
from afa.models.cross_fitting import Candidate
from afa.running.case import observe_round
from afa.selectors.lists import FixedOrder
from afa.stopping import training
from afa.stopping.rounds import AllAtOnce
from afa.stopping.sensitivity import critical_thresholds_of
from tests.core.test_clinic_rules import Linear, World


def random_schema(random):
    """A free column, six that are sold alone or not, and panels of the first four."""
    names = [f"x{index}" for index in range(7)]
    panels = [tuple(random.choice(names[1:5], size, replace=False).tolist()) for size in (2, 3)]
    panels = panels * (random.random() < 0.7)
    alone = [n for n in names[1:] if random.random() < 0.7 or not any(n in p for p in panels)]
    features = [Feature("x0", ("x0",), 0)]
    for columns in [*((name,) for name in alone), *panels]:
        fee = ("lab", 3) if random.random() < 0.5 else ()
        features.append(Feature("+".join(columns), columns, int(random.integers(1, 9)), *fee))

    def alternative(columns):
        drawn = random.choice(columns, random.integers(1, 3)).tolist()
        return tuple(Comparison(c, random.choice(["<", ">="]).item(), 0.3) for c in drawn)

    always = {name for name in alone if random.random() < 0.25}
    conditions = []
    for name in ("x5", "x6"):
        readable = [c for c in ["x0", *alone] if c < name and (name not in always or c == "x0")]
        readable += [c for c in sorted(always) if c == "x5" != name]
        if random.random() < 0.7:
            ways = tuple(alternative(readable) for _ in range(random.integers(1, 3)))
            conditions.append(Condition(name, "it suits", ways))
    schema = Schema(
        "y",
        (0, 1),
        tuple(features),
        budget=0,
        priced=True,
        penalties=((0, 60), (90, 0)) if random.random() < 0.5 else None,
        columns=tuple(map(Column, names)),
        always=tuple(sorted(always)),
        conditions=tuple(conditions),
    )
    return replace(schema, budget=schema.least_budget + int(random.integers(1, 25)))


def random_world(seed):
    random = np.random.default_rng(seed)
    schema = random_schema(random)
    values = random.normal(size=(30, schema.width)).astype(np.float32)
    values[random.random(values.shape) < 0.15] = np.nan
    cases = Cases(np.arange(30), values, np.arange(30) % 2)
    shape = schema.width + len(schema.features), len(schema.features) + 1
    part = Linear(random.normal(size=shape), reads_absence=bool(seed % 2))
    method = Candidate(schema, part, part).stopping(level=random.choice([None, 0.6, 0.9]))
    count = max(schema.least_rounds, int(random.integers(1, 4)))
    if seed % 3 == 1:
        method = method.stopping(rounds=AllAtOnce(schema, count))
    elif seed % 3 == 2:
        method = training.in_rounds(method, cases, count, seed)
    return World(method, cases, random.random(values.shape) < random.choice([0, 0.2]))


@pytest.fixture(scope="module")
def worlds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "TREES", 4)
        return [random_world(seed) for seed in range(36)]


def is_allowed(schema, feature, known):
    compare = {"<": lt, ">=": ge}
    return all(
        any(
            all(c.column in known and compare[c.operator](known[c.column], c.value) for c in way)
            for way in one.alternatives
        )
        for one in schema.conditions
        if one.feature == feature.name
    )


def check_rules(method, cases, budget=None, given=None):
    """By the rules' own words, and none of the loop's code. Counts what it came across."""
    schema, trace, seen = method.schema, method.run(cases, budget, given), Counter()
    for row, values in enumerate(cases.values):
        chart = {c.name: v for c, v in zip(schema.columns, values.tolist(), strict=True) if v == v}
        at_start = {c for f in schema.features if not f.price for c in f.columns}
        if given is not None:
            at_start |= {c.name for c, has in zip(schema.columns, given[row], strict=True) if has}
        known = {name: chart[name] for name in at_start & chart.keys()}
        bill, fees, numbers = 0, [], trace.step_rounds[row]
        for number in np.unique(numbers[numbers > 0]):
            bought = [schema.features[f] for f in trace.order[row, numbers == number]]
            assert all(is_allowed(schema, feature, known) for feature in bought)
            for feature in bought:
                others = {c for other in bought if other != feature for c in other.columns}
                assert set(feature.columns) - others - known.keys()
            for feature in bought:
                assert set(feature.columns) & chart.keys() - known.keys()
                seen["part of a panel"] += bool(known.keys() & set(feature.columns))
                seen["condition"] += not is_allowed(schema, feature, {})
                known |= {name: chart[name] for name in feature.columns if name in chart}
            due = {(f.group, f.group_fee) for f in bought if f.group}
            fees += due if method.stop.rounds else due - {*fees}
            bill += sum(feature.price for feature in bought)
        assert trace.spent[row, -1] == pytest.approx(bill + sum(fee for _, fee in fees))
        assert trace.spent[row, -1] <= (budget or method.budget)
        for feature in (f for f in schema.features if f.name in schema.always):
            if is_allowed(schema, feature, known):
                assert set(feature.columns) & chart.keys() <= known.keys()
                seen["mandatory"] += 1
    return seen


def test_no_rule_is_broken(worlds):
    seen = Counter()
    for world in worlds:
        for budget in (None, world.schema.least_budget):
            seen += check_rules(world.method, world.cases, budget, world.given)
    assert len(seen) == 3 and min(seen.values()) > 30


@pytest.mark.parametrize("whole_rounds", [True, False])
def test_a_live_case_equals_its_row_of_a_batch(worlds, whole_rounds):
    for world in worlds:
        trace = world.run()
        for row in range(whole_rounds, 4, 2):
            case, chart = world.start(row), world.chart(row)
            while features := case.next_round():
                assert features[0].name in case.reason
                features = features if whole_rounds else features[:1]
                case.observe({column: chart[column] for f in features for column in f.columns})
            bought = [world.schema.features[f].name for f in trace.order[row, : trace.lengths[row]]]
            assert [step.feature for step in case.steps[1:]] == bought
            assert case.spent == trace.spent[row, -1] and case.stopped
            believed = list(case.probabilities.values())
            np.testing.assert_allclose(believed, trace.probabilities[row, -1], atol=1e-6)


@pytest.mark.parametrize("observe", [lambda case, entry: case.observe(entry), observe_round])
def test_whatever_is_entered_the_mandatory_features_can_still_be_had(worlds, observe):
    refusals = set()
    for seed, world in enumerate(worlds):
        random, schema = np.random.default_rng(seed), world.schema
        case = replace(world, given=np.zeros_like(world.given)).start(0)
        chart = dict(zip(world.chart(0), random.normal(size=schema.width).tolist(), strict=True))
        known = {"x0": chart["x0"]}
        case.observe(known)
        for index in random.integers(1, len(schema.features), size=6):
            entry = {column: chart[column] for column in schema.features[index].columns}
            before = case.steps, case.next_round(), case.affordable
            try:
                observe(case, entry)
            except InputError as error:
                refusals |= {w for w in ("it suits", "mandatory", "already") if w in str(error)}
                assert (case.steps, case.next_round(), case.affordable) == before
            else:
                assert is_allowed(schema, schema.features[index], known)
                known |= entry
        while feature := case.next_feature():
            case.observe(entry := {column: chart[column] for column in feature.columns})
            known |= entry
        owed = (f for f in schema.features if f.name in schema.always)
        assert all(f.name in known for f in owed if is_allowed(schema, f, known))
        assert case.spent <= schema.budget
    assert len(refusals) == 3


def test_a_trace_that_is_cut_by_a_stop_rule_equals_the_run_under_it(worlds):
    for world in (world for world in worlds if world.schema.always):
        unstopped, budget = world.method.stopping(level=None), world.schema.budget
        cut = outcomes_at(unstopped, world.cases, [budget], levels=[0.7])
        run = unstopped.stopping(level=0.7).run(world.cases)
        np.testing.assert_allclose(cut.spent[:, 0], run.spent[:, -1])

        rule = SensitivityRule(1, threshold=-0.5, width=0.6, budget=budget, early_from=0)
        stopped = unstopped.stopping(sensitivity=rule)
        caught = stopped.decide(stopped.run(world.cases).probabilities[:, -1]) == 1
        np.testing.assert_array_equal(critical_thresholds_of(stopped, world.cases) >= -0.5, caught)


def chemistry():
    features = (
        Feature("creatinine", ("creatinine",), 5.12),
        Feature("potassium", ("potassium",), 4.76),
        Feature("albumin", ("albumin",), 4.95),
        Feature("basic", ("creatinine", "potassium"), 8.46),
        Feature("comprehensive", ("creatinine", "potassium", "albumin"), 10.56),
    )
    columns = tuple(Column(feature.name) for feature in features[:3])
    return Schema("y", (0, 1), features, 30, priced=True, columns=columns)


@pytest.mark.parametrize(
    ("wanted", "together", "bought"),
    [
        ([4, 3, 0, 1], False, ["comprehensive"]),
        ([0, 3], False, ["creatinine", "potassium"]),  # all that is new in the panel, for less
        ([0], True, ["creatinine"]),
        ([0, 1], True, ["basic"]),
        ([0, 1, 2], True, ["comprehensive"]),
        ([0, 4], True, ["comprehensive"]),
    ],
)
def test_what_is_wanted_is_bought_in_the_cheapest_way(wanted, together, bought):
    schema, cases = chemistry(), Cases.unlabelled(np.ones((1, 3), dtype=np.float32))
    rounds = AllAtOnce(schema, 1) if together else None
    trace = acquire(schema, FixedOrder(wanted), None, cases, rounds=rounds)
    assert [schema.features[index].name for index in trace.order[0]] == bought


@pytest.mark.parametrize(("wanted", "bought"), [(3, ["basic"]), (4, ["creatinine"])])
def test_a_panel_of_up_to_twice_the_price_stands_in_for_a_mandatory_feature(wanted, bought):
    schema = replace(chemistry(), always=("creatinine",))
    trace = acquire(schema, FixedOrder([wanted]), None, Cases.unlabelled(np.ones((1, 3), "f4")))
    assert [schema.features[trace.order[0, 0]].name] == bought


def test_recorded_results_are_billed_once_in_the_cheapest_way():
    values = np.array([[1, np.nan, np.nan], [1, 1, np.nan], [1, np.nan, 1], [1, 1, 1]])
    assert (chemistry().bill(values) / 1e6).tolist() == [5.12, 8.46, 10.07, 10.56]
