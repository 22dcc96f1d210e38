"""Learning and classifying under hard budgets. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afa.budgeted.coins.game import Coins, optimal_flips
    from afa.budgeted.coins.regret import coin_regret
    from afa.budgeted.learning.learner import learn_naive_bayes, optimal_purchases
    from afa.budgeted.search import TooLargeError
    from afa.budgeted.trees.distributions import Joint, NaiveBayes
    from afa.budgeted.trees.planning import Tree, greedy_tree, optimal_tree, pac_sample_size

__all__ = [
    "Coins",
    "Joint",
    "NaiveBayes",
    "TooLargeError",
    "Tree",
    "coin_regret",
    "greedy_tree",
    "learn_naive_bayes",
    "optimal_flips",
    "optimal_purchases",
    "optimal_tree",
    "pac_sample_size",
]

_MODULES = (
    "search",
    "trees.distributions",
    "trees.planning",
    "coins.game",
    "coins.regret",
    "learning.learner",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
