"""What a naive Bayes tree will do on new cases, now and after more purchases."""

from dataclasses import dataclass, replace

import numpy as np

from afa.budgeted.learning.posterior import Marginals, Truths
from afa.budgeted.learning.strategies import Action
from afa.budgeted.settings import MAX_LOSS_STATES
from afa.budgeted.trees.distributions import Beliefs
from afa.budgeted.trees.lattice import Lattice, product_masses
from afa.budgeted.trees.planning import GreedyPlanner, Known, OptimalPlanner, TreeProblem

FUTURES, FEWEST_FUTURES = 60, 12
FUTURE_LEAVES = 3000  # in all futures together; large trees make do with fewer futures
STATES_PER_LEAF = 200  # of a search, that take as long as walking to a leaf
FUTURE_SHARE = 1 / 100


@dataclass(frozen=True)
class Leaf:
    known: Known
    decision: int
    spent: int  # in units
    weight: float  # how many leaves like it it stands for


def sample_leaves(planner: GreedyPlanner, share: float, random: np.random.Generator) -> list[Leaf]:
    """A tree's leaves. Branches that less than `share` of the cases reach are sampled."""
    problem, model = planner.problem, planner.problem.distribution
    leaves, stack = [], list[tuple[Known, float]]([((), 1.0)])
    while stack:
        known, weight = stack.pop()
        feature = planner.best(planner.gains(known, problem.budget))
        if feature is None:
            bought = np.bincount(model.owners[list(known)], minlength=len(model.sizes)) > 0
            decision = int(problem.decision(model.mass(known)))
            leaves.append(Leaf(known, decision, problem.prices.total(bought), weight))
            continue
        first = int(model.offsets[feature])
        children = [tuple(sorted((*known, first + i))) for i in range(model.sizes[feature])]
        kept = np.minimum([weight * model.mass(child).sum() / share for child in children], 1)
        # One draw serves all the branches, so at least one is always followed.
        taken = np.diff(np.floor(kept.cumsum() + random.random()), prepend=0) > 0
        stack += [(children[i], weight / kept[i]) for i in np.flatnonzero(taken)]
    return leaves


def losses(problem: TreeProblem, leaves: list[Leaf], truths: Truths) -> np.ndarray:
    """[2, truths]: the tree's error, and its penalty plus any price that is counted."""
    classes = np.arange(truths.model.classes)
    sums, reached = np.zeros((2, len(truths.priors))), np.zeros(len(truths.priors))
    for leaf in leaves:
        mass = leaf.weight * truths.mass(leaf.known)
        costs = problem.penalties[:, leaf.decision] + problem.weighted(leaf.spent)
        sums += np.array([classes != leaf.decision, costs]) @ mass.T
        reached += mass.sum(axis=1)
    return sums / reached


def expected_fall(
    problem: TreeProblem,
    beliefs: Beliefs,
    truths: Truths,
    orders: list[Action],
    random: np.random.Generator,
) -> np.ndarray:
    """[2]: by how much the results of `orders` are expected to lower both `losses`.

    Each truth gives results, and the tree is planned again. The old and the new tree are judged by
    what is believed after those results, which has the truth's mean and far less noise.
    """
    lattice, size = None, problem.size
    if size <= MAX_LOSS_STATES:
        lattice = Lattice(beliefs.model, problem.prices, problem.budget)

    def leaves_for(held: Beliefs) -> list[Leaf]:
        model = held.model
        posed = replace(problem, distribution=model)
        if lattice is None:
            return sample_leaves(GreedyPlanner(posed), FUTURE_SHARE, random)
        masses = product_masses(lattice.levels, model.prior, model.table)
        planner = OptimalPlanner(posed, lattice.with_masses(masses))
        return sample_leaves(planner, FUTURE_SHARE, random)

    actions, times = np.unique(orders, axis=0, return_counts=True)
    before, falls, work = leaves_for(beliefs), [], 0.0
    for future in range(min(FUTURES, len(truths.priors))):
        if work > FUTURE_LEAVES and future >= FEWEST_FUTURES:
            break
        later = beliefs
        for (feature, label), count in zip(actions, times, strict=True):
            results = random.multinomial(count, truths.tables[feature][future, label])
            later = later.adding(feature, label, results)
        after, correlation = leaves_for(later), truths.correlations[future : future + 1]
        judge = Truths(later.model, later.prior[None], Marginals(later).means(), correlation)
        falls.append(losses(problem, before, judge) - losses(problem, after, judge))
        work += len(after) + (size / STATES_PER_LEAF if lattice else 0)
    return np.maximum(np.mean(falls, axis=0)[:, 0], 0)
