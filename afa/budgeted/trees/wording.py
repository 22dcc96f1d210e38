"""A tree in the data's own words, as it is printed and drawn."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from afa.budgeted.settings import LEVEL
from afa.budgeted.trees.distributions import LEAST_ROWS, MISSING
from afa.budgeted.trees.planning import Tree
from afa.budgeted.trees.table_tree import Bins, is_ordered
from afa.core.layouts import Column
from afa.metrics.intervals import Interval
from afa.reading.cells.encoding import decode_value

Route = tuple[tuple[int, int], ...]  # (feature, outcome), in the order of buying
# In words, what lies behind a decision that is reached by any of these routes.
Evidence = Callable[[list[Route], int], str]


@dataclass(frozen=True)
class Worded:
    """A box: a decision, or a question with an arrow for each result."""

    title: str
    orders: tuple[str, ...] = ()  # to be placed before the question is asked
    detail: str = ""
    decision: int | None = None  # which colour it takes
    arrows: tuple[tuple[str, "Worded"], ...] = ()
    otherwise: "Worded | None" = None  # what to do without a result

    @property
    def size(self) -> int:
        return 1 + sum(box.size for _, box in self.arrows)

    @property
    def leaves(self) -> int:
        return sum(box.leaves for _, box in self.arrows) or 1


def flowchart(tree: Tree, bins: Bins, evidence: Evidence | None = None) -> Worded:
    """Branches that ask and decide alike are merged."""
    return _box([(tree, ())], bins, evidence)


def describe(column: Column, cuts: Sequence[float] | None, outcomes: Sequence[int]) -> str:
    """Some of a column's categories; or of its ranges, if `cuts` are their tops."""
    if cuts is None:
        return " or ".join(decode_value(column, outcome) for outcome in outcomes)
    edges = ["", *(_value(column, cut) for cut in cuts), ""]
    above, up_to = ("after", "up to") if column.kind == "date" else (">", "≤")
    lows = [edges[outcome] for outcome in outcomes if outcome - 1 not in outcomes]
    highs = [edges[outcome + 1] for outcome in outcomes if outcome + 1 not in outcomes]
    text = " or ".join(
        " and ".join([f"{above} {low}"] * bool(low) + [f"{up_to} {high}"] * bool(high))
        for low, high in zip(lows, highs, strict=True)
    )
    unit = f"×{column.unit}" if (column.unit or "").startswith("10") else column.unit
    return f"{text} {unit or ''}".rstrip() if text else "any value"


def _value(column: Column, cut: float) -> str:
    if column.form == "hours":
        # Rounded down, so that a time in whole minutes falls on the same side as in the tree.
        return "{}:{:02}".format(*divmod(int(np.floor(cut * 60 + 1e-3)), 60))
    return decode_value(column, cut)


def row_evidence(outcomes: np.ndarray, labels: np.ndarray) -> Evidence:
    """Counts of the training rows `outcomes` [rows, features] that end in a leaf."""

    def evidence(paths: list[Route], decision: int) -> str:
        reached = np.zeros(len(labels), dtype=bool)
        for path in paths:
            features, shown = [feature for feature, _ in path], [outcome for _, outcome in path]
            reached |= (outcomes[:, features] == shown).all(axis=1)
        if reached.sum() < LEAST_ROWS:  # a drawing is passed around
            return f"fewer than {LEAST_ROWS} such cases in training"
        right = (labels[reached] == decision).sum()
        return f"true of {right:,} of {reached.sum():,} in training"

    return evidence


def as_text(chart: Worded) -> str:
    def lines(box: Worded, start: str, indent: str) -> Iterator[str]:
        yield f"{start}{box.title} ({box.detail})"
        for position, (result, branch) in enumerate(box.arrows, 1):
            joint, below = ("└─", "   ") if position == len(box.arrows) else ("├─", "│  ")
            yield from lines(branch, f"{indent}{joint} {result} → ", indent + below)

    return "\n".join(lines(chart, "", ""))


def money(amount: float) -> str:
    """Whole amounts plainly, others to the cent or as finely as they need."""
    text = f"{amount:,.6f}".rstrip("0")
    return text[:-1] if text.endswith(".") else text + "0" * (text[-2] == ".")


def with_interval(figure: Interval, digits: int = 3) -> str:
    value, low, high = (f"{number:,.{digits}f}" for number in astuple(figure))
    return f"{value} ({LEVEL:.0%} interval {low} to {high})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _box(places: list[tuple[Tree, Route]], bins: Bins, evidence: Evidence | None) -> Worded:
    """One box for trees that ask and decide alike."""
    schema, first = bins.schema, places[0][0]
    if first.feature is None:
        title = f"Decide {schema.label} = {schema.classes[first.decision]}"
        paths = [path for _, path in places if all(outcome != MISSING for _, outcome in path)]
        behind = f"; {evidence(paths, first.decision)}" if evidence else ""
        chances = _chances([tree for tree, _ in places])
        return Worded(title, detail=chances + behind, decision=first.decision)
    feature = schema.features[first.feature]
    # A panel has too many results to list, so those that end in the default go unnamed.
    is_panel = len(feature.columns) > 1
    alike: dict[Hashable, list[int]] = {}
    for outcome in range(bins.sizes[first.feature]):
        alike.setdefault(_shape(_branch(first, outcome), bins), []).append(outcome)
    rest = [*alike.pop(first.decision, []), MISSING] if is_panel else []
    results = [(_results(bins, first.feature, outcomes), outcomes) for outcomes in alike.values()]
    branches = tuple(
        (result, _box(_below(places, first.feature, outcomes), bins, evidence))
        for result, outcomes in (*results, ("any other result", rest))
        if outcomes
    )
    if not first.price:
        return Worded(f"Look at {feature.name}", detail="free", arrows=branches)
    return Worded(f"Get {feature.name}", detail=f"price {money(first.price)}", arrows=branches)


def _results(bins: Bins, feature: int, outcomes: list[int]) -> str:
    columns, slots = bins.schema.columns, bins.schema.slots_of(feature)

    def of_column(slot: int, codes: list[int]) -> str:
        cuts = list(bins.cuts[slot]) if is_ordered(columns[slot]) else None
        return describe(columns[slot], cuts, [c - 1 for c in codes]) if any(codes) else "missing"

    if len(slots) == 1:
        return of_column(slots[0], [outcome + 1 for outcome in outcomes])
    return "; or ".join(
        ", ".join(f"{columns[s].name} {of_column(s, [c])}" for s, c in zip(slots, row, strict=True))
        if any(row)
        else "a rare combination"
        for row in bins.combinations[feature][outcomes].tolist()
    )


def _below(
    places: list[tuple[Tree, Route]], feature: int, outcomes: list[int]
) -> list[tuple[Tree, Route]]:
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
