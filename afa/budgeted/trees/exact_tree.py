"""The optimal tree as a selector and predictor in the acquisition loop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import MISSING, Blend, Joint, NaiveBayes
from afa.budgeted.trees.grown_tree import GrownTree
from afa.budgeted.trees.planning import GreedyPlanner, Known
from afa.budgeted.trees.table_tree import TableTree
from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import STOP, State
from afa.models.cross_fitting import Candidate

# Among fallbacks of equal worth, prefer one that helps by itself to one that only leads on.
OWN_WORTH = 1e-6

Place = tuple[Known, int, GreedyPlanner]  # the items taken in; the budget to plan with, and how


def as_method(tree: TableTree, smaller_budgets: bool = True) -> Candidate:
    """One that holds no rows. Without `smaller_budgets` it is made sooner, for its own alone."""
    part = GrownTree.of(tree, smaller_budgets) if isinstance(tree.model, Blend) else ExactTree(tree)
    return Candidate(tree.bins.schema, part, part)


@dataclass(frozen=True, eq=False)
class ExactTree(Part, kind="exact_tree"):
    """It stores the model and not the tree, so it can plan for any budget and from any state.

    The model is naive Bayes; or in a policy of formats 1 to 3, it may be the binned rows.
    """

    tree: TableTree

    def score(self, state: State) -> np.ndarray:
        places, which, _ = self._places(state)
        scores = np.array([self._scores(*place) for place in places])
        return scores[which]

    def predict(self, state: State) -> np.ndarray:
        places, which, outcomes = self._places(state)
        if isinstance(self.tree.model, NaiveBayes):
            probabilities = self.tree.model.probabilities(outcomes)
        else:
            problem = self.tree.problem
            probabilities = np.array([problem.probabilities(known) for known, *_ in places])[which]
        return probabilities.astype(np.float32)

    def export(self) -> dict[str, Any]:
        tree, model = self.tree, self.tree.model
        stored: dict[str, Any]
        if isinstance(model, NaiveBayes):
            stored = {"prior": model.prior, "likelihoods": model.likelihoods}
        else:
            rows = model.cases if isinstance(model, Blend) else model
            stored = {"outcomes": rows.outcomes.astype(np.int32), "labels": rows.labels}
        if isinstance(model, Blend):
            # Kept with the rows, so that a release which knows no blend refuses it.
            stored["blend"] = [model.shrinkage, model.least_rows, tree.temperature]
        return {
            "cuts": tree.bins.cuts,
            "combinations": tree.bins.combinations,
            "model": stored,
            "count_prices": tree.count_prices,
            "smoothing": tree.smoothing,
            "greedy": tree.greedy,
        }

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Any:
        if "roots" in stored:
            return GrownTree.restore(stored, schema)
        bins, arrays = Bins(schema, stored["cuts"], stored["combinations"]), dict(stored["model"])
        options = stored["count_prices"], stored["smoothing"], stored["greedy"]
        if "prior" in arrays:
            return cls(TableTree(bins, NaiveBayes(**arrays), *options))
        blend = arrays.pop("blend", None)
        rows = Joint(**arrays, sizes=bins.sizes, classes=len(schema.classes))
        if blend is None:
            return cls(TableTree(bins, rows, *options))
        shrinkage, least_rows, temperature = blend
        return cls(TableTree(bins, Blend(rows, shrinkage, least_rows), *options, temperature))

    @cached_property
    def _one_step(self) -> GreedyPlanner:
        return GreedyPlanner(self.tree.problem)

    def _scores(self, known: Known, budget: int, planner: GreedyPlanner) -> np.ndarray:
        gains = planner.gains(known, budget)
        if (best := planner.best(gains)) is None:
            return gains
        scores = gains + OWN_WORTH * np.maximum(self._one_step.gains(known, budget), 0)
        scores[best] = 2 * scores.max()  # ties are settled as in the drawn tree
        return scores

    def _places(self, state: State) -> tuple[list[Place], np.ndarray, np.ndarray]:
        """The distinct places that cases have reached, which is each case's, and the outcomes."""
        step, found = state.memory.get(id(self), (None, None))
        if step != state.step:
            outcomes = self.tree.bins.outcomes(state.known)
            given = np.pad(state.mask & ~self.tree.problem.prices.free, ((0, 0), (0, 1)))
            np.put_along_axis(given, state.order, False, axis=1)
            columns = [state.budget[:, None], state.order, outcomes, given[:, :-1]]
            rows, which = np.unique(np.hstack(columns), axis=0, return_inverse=True)
            cuts = np.cumsum([1, state.step, outcomes.shape[1]])
            parts = (part.tolist() for part in np.split(rows, cuts, axis=1))
            places = [self._walk(row[0][0], *row[1:]) for row in zip(*parts, strict=True)]
            found = places, which, outcomes
            state.memory[id(self)] = state.step, found
        return found

    def _walk(self, budget: int, order: list[int], outcomes: list[int], given: list[int]) -> Place:
        """Replay a case's purchases, after the features that it was `given` [features]."""
        planner, model = self.tree.planner, self.tree.model
        prices, own = planner.problem.prices, planner.problem.budget
        # Without prices, a smaller budget has to give a prefix of the trace.
        budget = min(budget, own) if self.tree.bins.schema.priced else own
        known: Known = ()
        usable = np.array(outcomes) != MISSING
        bought, used = np.zeros_like(usable), np.zeros_like(usable)
        purchases = (f for f in (*np.flatnonzero(given).tolist(), *order) if f != STOP)
        if any(given):  # the solved states end at the budget, which given results go beyond
            planner, budget = self._one_step, budget + prices.total(np.array(given, dtype=bool))
        while True:
            # Money that went on a result which could not be used is gone all the same.
            lost = prices.total(bought) - prices.total(used) if (bought != used).any() else 0
            gains = planner.gains(known, budget - lost)
            wanted = planner.best(np.where(usable | ~(prices.free | bought), gains, -np.inf))
            # The tree reads a free feature when it needs it, and that is not a step.
            reading = wanted is not None and prices.free[wanted]
            if (feature := wanted if reading else next(purchases, None)) is None:
                return known, budget - lost, planner
            bought[feature] = True
            extended = tuple(sorted((*known, int(model.offsets[feature]) + outcomes[feature])))
            if usable[feature] and model.mass(extended).any():
                known, used[feature] = extended, True
            elif feature == wanted:  # too few training cases had this result here: a leaf
                budget = -1
            else:
                usable[feature] = False
