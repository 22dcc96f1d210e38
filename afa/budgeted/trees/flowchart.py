"""A tree in the data's own words, with equivalent branches merged."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import MISSING
from afa.budgeted.trees.solving import Tree
from afa.core.schema import Schema

UNAVAILABLE = "If a test cannot be had, `afa ask` on the saved policy gives the next best."


@dataclass(frozen=True)
class Box:
    title: str
    detail: str
    decision: int
    branches: tuple[tuple[str, "Box"], ...] = ()

    @property
    def leaves(self) -> int:
        return sum(box.leaves for _, box in self.branches) or 1


def flowchart(tree: Tree, bins: Bins) -> Box:
    return _box([tree], bins)


def as_text(chart: Box) -> str:
    def lines(box: Box, indent: str) -> Iterator[str]:
        for position, (result, branch) in enumerate(box.branches, 1):
            joint, below = ("└─", "   ") if position == len(box.branches) else ("├─", "│  ")
            yield f"{indent}{joint} {result} → {branch.title} ({branch.detail})"
            yield from lines(branch, indent + below)

    return "\n".join([f"{chart.title} ({chart.detail})", *lines(chart, "")])


def money(amount: float) -> str:
    """Whole amounts plainly, others to the cent or as finely as they need."""
    text = f"{amount:,.6f}".rstrip("0")
    return text[:-1] if text.endswith(".") else text + "0" * (text[-2] == ".")


def _box(trees: list[Tree], bins: Bins) -> Box:
    """One box for trees that ask and decide alike."""
    schema, first = bins.schema, trees[0]
    if first.feature is None:
        return _leaf(trees, schema)
    feature = schema.features[first.feature]
    # A panel has too many results to list, so those that end in the default go unnamed.
    is_panel = len(feature.columns) > 1
    alike: dict[Hashable, list[int]] = {}
    for outcome in range(bins.sizes[first.feature]):
        alike.setdefault(_shape(_branch(first, outcome), bins), []).append(outcome)
    rest = [*alike.pop(first.decision, []), MISSING] if is_panel else []
    results = [(bins.describe(first.feature, outcomes), outcomes) for outcomes in alike.values()]
    branches = tuple(
        (result, _box([_branch(tree, outcome) for tree in trees for outcome in outcomes], bins))
        for result, outcomes in (*results, ("any other result", rest))
        if outcomes
    )
    if not first.price:
        return Box(f"Look at {feature.name}", "free", first.decision, branches)
    return Box(f"Get {feature.name}", f"price {money(first.price)}", first.decision, branches)


def _leaf(trees: list[Tree], schema: Schema) -> Box:
    decision, shares = trees[0].decision, np.array([tree.share for tree in trees])
    chances = [tree.probabilities[decision] for tree in trees]
    detail = "no such case in training"
    if shares.any():
        chance = np.average(chances, weights=shares)
        detail = f"{_percent(chance)} likely; {_percent(shares.sum())} of cases"
    return Box(f"Decide {schema.label} = {schema.classes[decision]}", detail, decision)


def _percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _branch(tree: Tree, outcome: int) -> Tree:
    return tree.branches.get(outcome) or Tree(tree.decision, tree.probabilities, 0.0, 0.0)


def _shape(tree: Tree, bins: Bins) -> Hashable:
    if tree.feature is None:
        return tree.decision
    below = (_shape(_branch(tree, outcome), bins) for outcome in range(bins.sizes[tree.feature]))
    return (tree.feature, tree.decision, *below)
