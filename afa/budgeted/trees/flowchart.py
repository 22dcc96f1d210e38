"""A tree in the data's own words, with equivalent branches merged."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import MISSING
from afa.budgeted.trees.solving import Tree

UNAVAILABLE = "If a test cannot be had, `afa ask` on the saved policy gives the next best."


Results = tuple[tuple[int, int], ...]  # (feature, outcome), in the order of buying
# In words, what lies behind a decision that is reached by any of these results.
Evidence = Callable[[list[Results], int], str]


@dataclass(frozen=True)
class Box:
    title: str
    detail: str
    decision: int
    branches: tuple[tuple[str, "Box"], ...] = ()
    evidence: str = ""

    @property
    def leaves(self) -> int:
        return sum(box.leaves for _, box in self.branches) or 1

    @property
    def text(self) -> str:
        return f"{self.title} ({'; '.join(filter(None, (self.detail, self.evidence)))})"


def flowchart(tree: Tree, bins: Bins, evidence: Evidence | None = None) -> Box:
    return _box([(tree, ())], bins, evidence)


def row_evidence(outcomes: np.ndarray, labels: np.ndarray) -> Evidence:
    """Counts of the training rows `outcomes` [rows, features] that end in a leaf."""

    def evidence(paths: list[Results], decision: int) -> str:
        reached = np.zeros(len(labels), dtype=bool)
        for path in paths:
            features, shown = [feature for feature, _ in path], [outcome for _, outcome in path]
            reached |= (outcomes[:, features] == shown).all(axis=1)
        if not reached.any():
            return "no such case in training"
        right = (labels[reached] == decision).sum()
        return f"true of {right:,} of {reached.sum():,} in training"

    return evidence


def as_text(chart: Box) -> str:
    def lines(box: Box, indent: str) -> Iterator[str]:
        for position, (result, branch) in enumerate(box.branches, 1):
            joint, below = ("└─", "   ") if position == len(box.branches) else ("├─", "│  ")
            yield f"{indent}{joint} {result} → {branch.text}"
            yield from lines(branch, indent + below)

    return "\n".join([chart.text, *lines(chart, "")])


def money(amount: float) -> str:
    """Whole amounts plainly, others to the cent or as finely as they need."""
    text = f"{amount:,.6f}".rstrip("0")
    return text[:-1] if text.endswith(".") else text + "0" * (text[-2] == ".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _box(places: list[tuple[Tree, Results]], bins: Bins, evidence: Evidence | None) -> Box:
    """One box for trees that ask and decide alike."""
    schema, first = bins.schema, places[0][0]
    if first.feature is None:
        title = f"Decide {schema.label} = {schema.classes[first.decision]}"
        paths = [path for _, path in places if all(outcome != MISSING for _, outcome in path)]
        behind = evidence(paths, first.decision) if evidence else ""
        return Box(title, _chances([tree for tree, _ in places]), first.decision, (), behind)
    feature = schema.features[first.feature]
    # A panel has too many results to list, so those that end in the default go unnamed.
    is_panel = len(feature.columns) > 1
    alike: dict[Hashable, list[int]] = {}
    for outcome in range(bins.sizes[first.feature]):
        alike.setdefault(_shape(_branch(first, outcome), bins), []).append(outcome)
    rest = [*alike.pop(first.decision, []), MISSING] if is_panel else []
    results = [(bins.describe(first.feature, outcomes), outcomes) for outcomes in alike.values()]
    branches = tuple(
        (result, _box(_below(places, first.feature, outcomes), bins, evidence))
        for result, outcomes in (*results, ("any other result", rest))
        if outcomes
    )
    if not first.price:
        return Box(f"Look at {feature.name}", "free", first.decision, branches)
    return Box(f"Get {feature.name}", f"price {money(first.price)}", first.decision, branches)


def _below(
    places: list[tuple[Tree, Results]], feature: int, outcomes: list[int]
) -> list[tuple[Tree, Results]]:
    return [
        (_branch(tree, outcome), (*path, (feature, outcome)))
        for tree, path in places
        for outcome in outcomes
    ]


def _chances(trees: list[Tree]) -> str:
    shares = np.array([tree.share for tree in trees])
    chances = [tree.probabilities[tree.decision] for tree in trees]
    if not shares.any():
        return f"{percent(float(np.mean(chances)))} likely, as before this test"
    chance = np.average(chances, weights=shares)
    return f"{percent(chance)} likely; {percent(shares.sum())} of cases"


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def _branch(tree: Tree, outcome: int) -> Tree:
    return tree.branches.get(outcome) or Tree(tree.decision, tree.probabilities, 0.0, 0.0)


def _shape(tree: Tree, bins: Bins) -> Hashable:
    if tree.feature is None:
        return tree.decision
    below = (_shape(_branch(tree, outcome), bins) for outcome in range(bins.sizes[tree.feature]))
    return (tree.feature, tree.decision, *below)
