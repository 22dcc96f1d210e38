from dataclasses import replace

import numpy as np
import pytest

from afa.budgeted import Joint
from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees import training
from afa.budgeted.trees.distributions import Blend
from afa.budgeted.trees.lattice import Lattice
from afa.budgeted.trees.planning import OptimalPlanner, grow_tree, tempered, tree_problem
from afa.budgeted.trees.table_tree import fit_table_tree
from afa.budgeted.trees.training import regularised_tree, results_on
from afa.core.dataset import Cases
from tests import toy


def weak_signs(count, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=count)
    values = labels[:, None] ^ (random.random((count, 8)) < np.linspace(0.25, 0.5, 8))
    return Cases(np.arange(count), values.astype(np.float32), labels)


def test_the_chosen_tree_beats_the_exact_one_on_new_cases_and_says_what_to_expect():
    schema, new, figures = toy.plain_schema(8, 8), weak_signs(1000, 99), []
    for seed in range(3):
        cases = weak_signs(200, seed)
        tree, expected = regularised_tree(schema, cases, ExactTreeSettings())
        exact = fit_table_tree(schema, cases, ExactTreeSettings(smoothing=0))
        found = results_on(tree, new)
        doubt = 1 - found.probabilities.max(axis=1).mean()
        errors = found.errors.mean(), results_on(exact, new).errors.mean()
        figures.append([*errors, expected.error.value, doubt])
    error, unregularised, stated, doubt = np.mean(figures, axis=0)
    assert error < unregularised - 0.02
    assert abs(stated - error) < 0.05 and abs(doubt - error) < 0.05


def test_a_patients_rows_are_held_out_together():
    random, groups = np.random.default_rng(0), np.arange(40).repeat(10)
    values, labels = random.integers(2, size=(40, 8)), random.integers(2, size=40)
    cases = Cases(np.arange(400), values[groups].astype(np.float32), labels[groups], groups)

    def stated(cases):
        return regularised_tree(toy.plain_schema(8, 5), cases, ExactTreeSettings())[1]

    assert stated(cases).error.value > 0.35 > 0.2 > stated(replace(cases, groups=None)).error.value


def test_the_luck_of_the_best_of_equal_candidates_is_taken_back():
    random, cases, gaps = np.random.default_rng(0), weak_signs(100, 0), []
    for _ in range(8):
        errors = (random.random((12, 100)) < 0.3).astype(float)
        guesses = np.eye(2)[cases.labels ^ errors.astype(int)]
        results = [
            training.Results(g, np.zeros(100), e, e) for g, e in zip(guesses, errors, strict=True)
        ]
        choice = training._Choice(results, cases, False)
        seen = errors[choice.best(np.ones(100))].mean()
        gaps.append([0.3 - seen, 0.3 - seen - choice.optimism()[0]])
    plain, corrected = np.mean(gaps, axis=0)
    assert plain > 0.05 and abs(corrected) < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_a_blends_search_finds_the_least_cost_by_its_definition(seed):
    random = np.random.default_rng(seed)
    joint = Joint(random.integers(-1, 3, size=(80, 3)), random.integers(2, size=80))
    blend, prices = Blend(joint, 0.6, 4), [0.5, 1, 0.25]
    problem = tree_problem(blend, 2, prices, [[0, 40], [30, 0]], True)

    def least(known, left):
        mass = blend.mass(known)
        penalties = problem.penalties[:, problem.decision(mass)]
        options = [mass @ penalties]
        for feature in set(range(3)) - set(blend.owners[list(known)]):
            children = [tuple(sorted((*known, 3 * feature + outcome))) for outcome in range(3)]
            children = [child for child in children if blend.mass(child).any()]
            if children and prices[feature] <= left:
                split = sum(map(blend.mass, children))
                paying = max(split.sum(), blend.available[feature] * mass.sum())
                below = sum(least(child, left - prices[feature]) for child in children)
                options.append(paying * prices[feature] + below + (mass - split) @ penalties)
        return min(options)

    counted = Lattice(Blend(joint, 0, 4), problem.prices, problem.budget)
    for lattice in (None, counted.shrunk(blend)):
        tree = grow_tree(OptimalPlanner(problem, lattice))
        assert tree.expected_penalty + tree.expected_price == pytest.approx(least((), 2) / 80)


def test_a_temperature_changes_no_decision():
    random = np.random.default_rng(0)
    chances, penalties = random.dirichlet(np.ones(3), 500), random.random((3, 3)) * (1 - np.eye(3))
    softer = tempered(chances, 2, penalties)
    assert np.array_equal((softer @ penalties).argmin(axis=1), (chances @ penalties).argmin(axis=1))
    assert softer.max(axis=1).mean() < chances.max(axis=1).mean() - 0.03
