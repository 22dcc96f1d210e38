"""What a naive Bayes tree will do on new cases, now and after more purchases.

Naive Bayes with counts that start at 1 takes every feature to tell the classes apart, and to do
so independently of the others. Judged by that belief, a tree looks better than it is. Here a
feature may tell nothing, its outcomes may be more or less even, and features may err together.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import gammaln, ndtr, ndtri, roots_hermitenorm, softmax

from afa.budgeted.learning.strategies import Action
from afa.budgeted.settings import MAX_LOSS_STATES
from afa.budgeted.trees.distributions import MISSING, Beliefs, Known, NaiveBayes
from afa.budgeted.trees.planning import GreedyPlanner, OptimalPlanner, TreeProblem

CORRELATIONS = np.linspace(0, 0.7, 8)
MAX_CASES = 2000  # that the correlation is learnt from
# The hidden factor that a case's features share, as quadrature nodes.
FACTORS, _WEIGHTS = roots_hermitenorm(15)
FACTOR_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()

FUTURES, FEWEST_FUTURES = 60, 12
FUTURE_LEAVES = 3000  # in all futures together; large trees make do with fewer futures
STATES_PER_LEAF = 200  # of a search, that take as long as walking to a leaf
FUTURE_SHARE = 1 / 100


class Marginals:
    """The posterior of each P(outcome | class), under a mixture of Dirichlet priors.

    A feature has one table row for each class, or one for all, at any of the `_concentrations`.
    """

    def __init__(self, beliefs: Beliefs) -> None:
        self._counts = []  # per feature: [priors, classes, outcomes]
        evidence = []
        for counts in beliefs.counts:
            seen, start = counts - 1, _concentrations(counts.shape[1])[:, None, None]
            own, pooled = start + seen, start + seen.sum(axis=0, keepdims=True)
            evidence.append([*_log_evidence(start, own), *_log_evidence(start, pooled)])
            self._counts.append(np.concatenate([own, np.broadcast_to(pooled, own.shape)]))
        # How common each prior is, is learnt from all the features.
        logs, common = np.array(evidence), np.ones(len(evidence[0]))
        for _ in range(10):
            self._chances = softmax(logs + np.log(common), axis=1)  # [features, priors]
            common = 1 + self._chances.sum(axis=0) - self._chances

    def means(self) -> list[np.ndarray]:
        """Per feature: [1, classes, outcomes]."""
        return [
            np.tensordot(chances, counts / counts.sum(axis=2, keepdims=True), 1)[None]
            for chances, counts in zip(self._chances, self._counts, strict=True)
        ]

    def draw(self, count: int, random: np.random.Generator) -> list[np.ndarray]:
        """Per feature: [count, classes, outcomes]."""
        tables = []
        for chances, counts in zip(self._chances, self._counts, strict=True):
            priors = random.choice(len(chances), count, p=chances)
            amounts = random.gamma(counts[priors]) + np.finfo(float).tiny
            pooled = priors >= len(chances) // 2
            amounts[pooled] = amounts[pooled, :1]
            tables.append(amounts / amounts.sum(axis=2, keepdims=True))
        return tables


def _concentrations(outcomes: int) -> np.ndarray:
    """The least is worth one case in all. Less would take a few like results for certainty."""
    return np.array([1 / outcomes, outcomes**-0.5, 1, 3])


def _log_evidence(start: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[priors, rows, outcomes] → [priors]: the log chance of what was seen."""
    totals = gammaln(start[..., 0] * counts.shape[2]) - gammaln(counts.sum(axis=2))
    return (totals + (gammaln(counts) - gammaln(start)).sum(axis=2)).sum(axis=1)


@dataclass(frozen=True)
class Truths:
    """Possible distributions of new cases. Within a class, features follow a Gaussian copula.

    One hidden factor says how typical a case is of its class, as `model` ranks the outcomes.
    """

    model: NaiveBayes
    priors: np.ndarray  # [truths, classes]
    tables: list[np.ndarray]  # per feature: [truths, classes, outcomes]
    correlations: np.ndarray  # [truths]
    _given_factor: dict[int, np.ndarray] = field(default_factory=dict)

    def mass(self, known: Known) -> np.ndarray:
        """[truths, classes]: the share of all cases that show these items."""
        chances = np.ones((*self.priors.shape, len(FACTORS)))
        for item in known:
            feature = int(self.model.owners[item])
            chances *= self.given_factor(feature)[item - self.model.offsets[feature]]
        return self.priors * (chances @ FACTOR_WEIGHTS)

    def given_factor(self, feature: int) -> np.ndarray:
        """[outcomes, truths, classes, factors]"""
        if feature not in self._given_factor:
            own = self.model.prior[:, None] * self.model.likelihoods[feature]
            order = (own / own.sum(axis=0)).argsort(axis=1, kind="stable")[None]
            below = np.take_along_axis(self.tables[feature], order, axis=2).cumsum(axis=2)
            shared = self.correlations[:, None, None, None]
            edges = ndtri(np.clip(below[:, :, :-1, None], 0, 1)) - np.sqrt(shared) * FACTORS
            ranked = np.diff(ndtr(edges / np.sqrt(1 - shared)), axis=2, prepend=0, append=1)
            chances = np.take_along_axis(ranked, order.argsort(axis=2)[..., None], axis=2)
            self._given_factor[feature] = np.ascontiguousarray(np.moveaxis(chances, 2, 0))
        return self._given_factor[feature]


def draw_truths(
    beliefs: Beliefs,
    outcomes: np.ndarray,  # [cases, features]: those that are to tell of the correlation
    labels: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> Truths:
    model, marginals = beliefs.model, Marginals(beliefs)
    priors = random.dirichlet(np.bincount(labels, minlength=model.classes) + 0.5, count)
    chances = _correlation_chances(model, marginals, outcomes, labels)
    correlations = random.choice(CORRELATIONS, count, p=chances)
    return Truths(model, priors, marginals.draw(count, random), correlations)


def _correlation_chances(
    model: NaiveBayes, marginals: Marginals, outcomes: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """[correlations]. Only cases with several results tell of it; without any, all are equal."""
    rows = np.flatnonzero((outcomes != MISSING).sum(axis=1) > 1)
    rows = rows[:: len(rows) // MAX_CASES + 1]
    truths = Truths(model, model.prior[None], marginals.means(), CORRELATIONS)
    logs = np.zeros((len(rows), len(CORRELATIONS), len(FACTORS)))
    for feature, cells in enumerate(outcomes[rows].T):
        if (seen := cells != MISSING).any():
            chances = truths.given_factor(feature)[cells[seen], :, labels[rows][seen]]
            logs[seen] += np.log(np.maximum(chances, 1e-12))
    return softmax(np.log(np.exp(logs) @ FACTOR_WEIGHTS + np.finfo(float).tiny).sum(axis=0))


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
            decision = int(problem.decision(model.mass(known)))
            leaves.append(Leaf(known, decision, problem.prices.total(model.bought(known)), weight))
            continue
        children = [model.after(known, feature, i) for i in range(model.sizes[feature])]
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
    exact = problem.size <= MAX_LOSS_STATES

    def leaves_for(held: Beliefs) -> list[Leaf]:
        posed = replace(problem, distribution=held.model)
        planner = OptimalPlanner(posed) if exact else GreedyPlanner(posed)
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
        work += len(after) + (problem.size / STATES_PER_LEAF if exact else 0)
    return np.maximum(np.mean(falls, axis=0)[:, 0], 0)
