"""The double dynamic program: the best purchases for learning the best bounded classifier."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import comb

from afa.budgeted.learning.losses import TreeLoss
from afa.budgeted.learning.strategies import Action, Situation
from afa.budgeted.search import (
    TIE,
    Chances,
    TooLargeError,
    check_size,
    count_within_budget,
    expectation,
    expectimax,
)
from afa.budgeted.trees.distributions import Beliefs

MAX_LEARNER_STATES = 100_000
TREE_STATES_PER_STATE = 2000

# The budget left, and the (feature, class, outcome) of each purchase, sorted.
History = tuple[int, tuple[tuple[int, int, int], ...]]


@dataclass(frozen=True)
class OptimalPurchases:
    expected_error: float  # of the final classifier, on a new case
    first_purchases: tuple[Action, ...]  # every (feature, class) that an optimal learner may buy


def check_learner_size(
    beliefs: Beliefs, queues: list[list[np.ndarray]], budget: int, tree_size: float, limit: int
) -> None:
    """Each state counts again for every 2,000 states of the classifier's own search."""

    def sources() -> Iterator[tuple[int, np.ndarray]]:
        for counts, row in zip(beliefs.counts, queues, strict=True):
            for queue in filter(len, row):
                draws = np.arange((queue.cumsum() <= budget).sum() + 1)
                yield max(int(queue[0]), 1), comb(draws + counts.shape[1] - 1, draws)

    states = count_within_budget(sources(), budget) * max(1, tree_size / TREE_STATES_PER_STATE)
    instead = "Lower a budget, or use biased_robin or randomised_look_ahead."
    check_size("The double dynamic program", states, limit, instead)


def search_purchases(
    beliefs: Beliefs, queues: list[list[np.ndarray]], budget: int, loss: TreeLoss
) -> OptimalPurchases:
    def options(history: History) -> dict[Action, Chances[History]]:
        left, bought = history
        seen, times = Counter(bought), Counter(purchase[:2] for purchase in bought)
        found = {}
        for feature, row in enumerate(queues):
            for label, queue in enumerate(row):
                if (place := times[feature, label]) < len(queue) and queue[place] <= left:
                    counts = beliefs.counts[feature][label].tolist()
                    results = [(feature, label, outcome) for outcome in range(len(counts))]
                    found[feature, label] = [
                        (
                            (count + seen[result]) / (sum(counts) + place),
                            (left - int(queue[place]), tuple(sorted((*bought, result)))),
                        )
                        for count, result in zip(counts, results, strict=True)
                    ]
        return found

    def final_loss(history: History) -> float:
        final = beliefs
        for result, times in Counter(history[1]).items():
            final = final.seeing(*result, times)
        return loss.value(final)

    start: History = (budget, ())
    values = expectimax(start, lambda history: list(options(history).values()), final_loss, min)
    best = values[start] + TIE * max(1, abs(values[start]))
    first = [action for action, ends in options(start).items() if expectation(ends, values) <= best]
    return OptimalPurchases(values[start], tuple(first))


def optimal(now: Situation) -> Action:
    """The double dynamic program, as a strategy."""
    if not isinstance(now.loss, TreeLoss):
        raise TooLargeError(
            "The strategy `optimal` needs a budget per case whose tree can be searched quickly. "
            "Give a small one, or use biased_robin or randomised_look_ahead."
        )
    check_learner_size(now.beliefs, now.queues, now.left, now.loss.states, MAX_LEARNER_STATES)
    return search_purchases(now.beliefs, now.queues, now.left, now.loss).first_purchases[0]
