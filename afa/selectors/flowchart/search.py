"""The search for the flowchart of least price plus penalty, at every size up to a page.

A node keeps every move that has been tried at it, and dynamic programming gives the best chart of
each size that those moves can form. The search tries other moves at the nodes of the best chart,
completes each greedily, and repeats until that chart has no node left to try.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

import numpy as np

from afa.budgeted.trees.distributions import MISSING, Joint
from afa.budgeted.trees.planning import OptimalPlanner, Tree, TreeProblem, grow_tree
from afa.budgeted.trees.table_tree import SMOOTHING
from afa.core.prices import UNITS_PER_MONEY, Feature, PriceList
from afa.core.schema import Schema
from afa.selectors.flowchart.chart import FEWEST_CASES, MOST_BOXES, Box, Orders, Question
from afa.selectors.flowchart.examples import Examples
from afa.selectors.flowchart.questions import Best, Questions, category_count, round_cuts
from afa.selectors.flowchart.rules import Path

ALTERNATIVES = 5  # columns tried at a node, by each measure
MOST_STEERING = 3  # questions in a row that only choose the next test
LARGEST_ROUND = 6  # features
EXACT_COLUMNS = 7  # for the exact solver: with two outcomes each, 3**7 states
SIZES = np.arange(MOST_BOXES + 1)
# [total, first]: the boxes that are left for the second branch. No chart has 0.
REST = np.maximum(SIZES[:, None] - SIZES, 0)


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    path: Path
    decision: int
    costs: np.ndarray  # [boxes]: of the best chart of just that size from here, over all `rows`
    room: int  # the most boxes that such a chart can have
    above: "Move | None" = None
    moves: dict[tuple[Orders, Question], "Move"] = field(default_factory=dict)
    tried: bool = False


@dataclass(eq=False)
class Move:
    origin: Node
    orders: Orders
    question: Question
    price: float  # over all rows
    boxes: int  # 0 where it only adds an arrow to the box above
    ends: list[Node] = field(default_factory=list)

    def splits(self) -> np.ndarray:
        """[boxes in both branches, boxes in the first]: the cost."""
        return self.price + self.ends[0].costs + self.ends[1].costs[REST]


class Search:
    def __init__(self, examples: Examples, penalties: np.ndarray) -> None:
        self.examples, self.penalties, self.rules = examples, penalties, examples.rules
        self._questions = Questions(examples, penalties)
        self._owners: list[int] = self.rules.schema.owners[self._questions.columns].tolist()
        self._available = examples.had.mean(axis=0)[self._owners]
        self._risks = examples.targets @ penalties  # [cases, decisions]
        self._scans: dict[bytes, tuple[Best, Best]] = {}
        self._prices = cache(self._column_prices)
        self.root = self._node(np.arange(len(examples)), Path(), MOST_BOXES)
        if placed := self.rules.place(Path(), frozenset()):  # a lone decision pays these too
            self.root.costs += self._paid(self.root, placed[0])

    def improve(self, boxes: int, scans: int) -> None:
        """Work on the chart of at most `boxes`, until `scans` sets of cases have been looked at."""
        for most in range(boxes, 0, -1):  # a smaller chart may begin otherwise, and then grow
            while len(self._scans) < scans:
                sizes = self._size(boxes), self._size(most)
                untried = [n for s in sizes for n in self._nodes(self.root, s) if not n.tried]
                if not untried:
                    break
                # From the top, since a change there replaces all below it.
                self._try_at(max(untried, key=lambda node: node.room), boxes)

    def chart(self, boxes: int) -> Box:
        """The best of at most that size. Its questions are all two-way."""
        return self._box(self.root, self._size(boxes))

    def graft(self, node: Node, chart: Box) -> None:
        """Add as much of `chart`, whose questions are two-way, as the rules and the page allow."""
        if chart.question and (move := self._move(node, chart.question, sum(chart.orders, ()))):
            for end, branch in zip(move.ends, chart.branches, strict=True):
                self.graft(end, branch)

    def _try_at(self, node: Node, boxes: int) -> None:
        node.tried = True
        if len(node.rows) < 2 * FEWEST_CASES or node.room < 2:
            return
        for question, together in self._alternatives(node):
            if move := self._move(node, question, together):
                self._complete(move.ends, (node.room - MOST_BOXES + boxes) // 2 - 1)
        self._steer(node, (node.room - MOST_BOXES + boxes) // 2)

    def _steer(self, node: Node, questions: int) -> None:
        """Ask first what tells the policy which test to order, though it may tell nothing else."""
        ends, offers = [node], dict[Node, tuple[float, Question]]()
        for asked in range(1, min(questions, MOST_STEERING + 1)):
            offers |= {end: self._steering(end) for end in ends if end not in offers}
            end = max(ends, key=lambda end: offers[end][0])
            gain, question = offers[end]
            if gain <= 0 or not (move := self._move(end, question, ())):
                return
            ends = [other for other in ends if other is not end] + move.ends
            self._complete(ends, questions - asked)

    def _steering(self, node: Node) -> tuple[float, Question]:
        best = self._questions.steering(node.rows)
        net = best.worth - self._prices(node.path) * len(node.rows)
        return net.max(), self._questions.question(best.index[net.argmax()])

    def _alternatives(self, node: Node) -> Iterator[tuple[Question, tuple[int, ...]]]:
        (informative, saving), prices = self._scan(node), self._prices(node.path) * len(node.rows)
        allowed = np.where(prices < np.inf, 0, np.inf)
        for best, cost in ((informative, prices), (informative, allowed), (saving, prices)):
            for place in _ranked(best, cost)[:ALTERNATIVES]:
                yield self._questions.question(best.index[place]), ()
        # The policy may know of a feature that tells little until another is known.
        for feature in self._policy_orders(node, 0.0)[:ALTERNATIVES]:
            own = np.where(np.equal(self._owners, feature), allowed, np.inf)
            for place in _ranked(informative, own)[:1]:
                yield self._questions.question(informative.index[place]), ()
        if not self.rules.rounds:
            return
        # A round must also bring what later boxes will ask about.
        by_worth = [self._owners[place] for place in _ranked(informative, prices)]
        for ranking in (self._policy_orders(node, 0.0), by_worth):
            wanted = [f for f in dict.fromkeys(ranking) if self._is_new(node, f)][:LARGEST_ROUND]
            for size in range(1, len(wanted) + 1):
                known = [f in wanted[:size] or not self._is_new(node, f) for f in self._owners]
                for place in _ranked(informative, np.where(known, 0, np.inf))[:1]:
                    yield self._questions.question(informative.index[place]), tuple(wanted[:size])

    def _complete(self, nodes: list[Node], questions: int) -> None:
        """Ask up to so many more, always where the most information is to be had for its price."""
        heap: list[tuple[float, int, Node, int]] = []
        ties = count()
        for _ in range(questions):
            for node in nodes:
                if len(node.rows) >= 2 * FEWEST_CASES and node.room >= 3:
                    best, prices = self._scan(node)[0], self._prices(node.path) * len(node.rows)
                    for place in _ranked(best, prices)[:1]:
                        net = best.worth[place] - prices[place]
                        heapq.heappush(heap, (-net, next(ties), node, best.index[place]))
            if not heap:
                return
            *_, node, index = heapq.heappop(heap)
            question, move = self._questions.question(index), None
            is_new = self._is_new(node, int(self.rules.schema.owners[question.column]))
            if is_new and node.path.rounds + 1 == self.rules.rounds:  # the last chance to order
                move = self._move(node, question, tuple(self._policy_orders(node, 0.5)))
            move = move or self._move(node, question, ())
            nodes = move.ends if move else []

    def _move(self, node: Node, question: Question, together: tuple[int, ...]) -> Move | None:
        """Order the question's feature and `together`, and ask. None if that is not allowed."""
        owner = int(self.rules.schema.owners[question.column])
        if (placed := self.rules.place(node.path, frozenset((owner, *together)))) is None:
            return None
        (orders, path), above, rows = placed, node.above, node.rows
        if move := node.moves.get((orders, question)):
            return move
        boxes = int(bool(orders) or above is None or above.question.column != question.column)
        taken = question.route(self.examples.values[rows, question.column])
        parts = rows[taken == 0], rows[taken == 1]
        if node.room < boxes + 2 or min(map(len, parts)) < FEWEST_CASES:
            return None
        move = Move(node, orders, question, self._paid(node, orders), boxes)
        move.ends = [self._node(part, path, node.room - boxes - 1, move) for part in parts]
        node.moves[orders, question] = move
        _pass_up(move)
        return move

    def _paid(self, node: Node, orders: Orders) -> float:
        if not orders:
            return 0.0
        units = self.rules.price(node.path.features, orders, self.examples.had[node.rows])
        return units.sum(dtype=float) / UNITS_PER_MONEY

    def _node(self, rows: np.ndarray, path: Path, room: int, above: Move | None = None) -> Node:
        risks = self._risks[rows].sum(axis=0)
        costs = np.where(SIZES == 1, risks.min(), np.inf)
        return Node(rows, path, int(risks.argmin()), costs, room, above)

    def _scan(self, node: Node) -> tuple[Best, Best]:
        if (key := node.rows.tobytes()) not in self._scans:
            self._scans[key] = self._questions.best(node.rows)
        return self._scans[key]

    def _column_prices(self, path: Path) -> np.ndarray:
        """About what each column costs a case [columns]; inf for one that cannot be ordered."""
        units = self.rules.next_prices(path)[self._owners]
        return units / UNITS_PER_MONEY * np.maximum(self._available, 1e-9)

    def _policy_orders(self, node: Node, share: float) -> list[int]:
        """What the policy buys for more than this share of the node's cases, commonest first."""
        shares = self.examples.bought[node.rows].mean(axis=0)
        ranking = np.argsort(-shares, kind="stable")[: (shares > share).sum()].tolist()
        return [feature for feature in ranking if self._is_new(node, feature)][:LARGEST_ROUND]

    def _is_new(self, node: Node, feature: int) -> bool:
        return feature not in node.path.features and not self.rules.prices.free[feature]

    def _size(self, boxes: int) -> int:
        """The fewest boxes that do as well as any number up to `boxes`."""
        costs = self.root.costs[: boxes + 1]
        return int((costs <= costs.min() + 1e-9 * abs(costs[1])).argmax())

    def _nodes(self, node: Node, size: int) -> Iterator[Node]:
        yield node
        if size > 1:
            move, sizes = _best_move(node, size)
            for end, part in zip(move.ends, sizes, strict=True):
                yield from self._nodes(end, part)

    def _box(self, node: Node, size: int) -> Box:
        if size == 1:
            return Box(node.decision)
        move, sizes = _best_move(node, size)
        return Box(
            node.decision, move.orders, move.question, tuple(map(self._box, move.ends, sizes))
        )


def _ranked(best: Best, prices: np.ndarray) -> list[int]:
    """The columns that are of some use and can be had, by their worth less `prices` [columns]."""
    order = np.argsort(prices - best.worth, kind="stable")
    return order[((best.worth > 1e-9) & (prices < np.inf))[order]].tolist()


def _pass_up(move: Move | None) -> None:
    """Costs only ever fall, so a new move changes nothing but the nodes above it."""
    while move:
        own = move.origin.costs[move.boxes :]
        offered = move.splits().min(axis=1)[: len(own)]
        if not (offered < own).any():
            return
        np.minimum(own, offered, out=own)
        move = move.origin.above


def _best_move(node: Node, size: int) -> tuple[Move, tuple[int, int]]:
    """For a chart of just that size; with the sizes of its branches."""
    move = min(node.moves.values(), key=lambda move: move.splits()[size - move.boxes].min())
    first = int(move.splits()[size - move.boxes].argmin())
    return move, (first, size - move.boxes - first)


def exact_chart(examples: Examples, penalties: np.ndarray, found: Box) -> Box:
    """The optimal tree over a question a column: those of `found`, then of the policy's columns."""
    schema, questions = examples.rules.schema, _questions(examples, found)
    if not questions:
        return found
    cells = examples.values[:, [question.column for question in questions]]
    taken = np.column_stack([q.route(c) for q, c in zip(questions, cells.T, strict=True)])
    outcomes = np.where(np.isnan(cells), MISSING, taken)
    joint = Joint(outcomes, examples.labels, sizes=[2] * len(questions), classes=len(penalties))
    prices = PriceList(tuple(_as_feature(schema, question.column) for question in questions))
    budget = examples.rules.budget
    planner = OptimalPlanner(TreeProblem(joint, prices, budget, penalties, 1.0, SMOOTHING))

    def as_box(tree: Tree | None) -> Box:
        if tree is None or tree.feature is None:
            return Box()
        branches = tuple(as_box(tree.branches.get(side)) for side in (0, 1))
        return Box(question=questions[tree.feature], branches=branches)

    return as_box(grow_tree(planner))


def _questions(examples: Examples, found: Box) -> list[Question]:
    schema, asked = examples.rules.schema, dict[int, Question]()
    boxes = [found]
    for box in boxes:  # level by level, so that a column keeps the cut that most cases meet
        boxes += box.branches
        if box.question:
            asked.setdefault(box.question.column, box.question)
    worth = examples.seen + np.isin(np.arange(schema.width), list(asked)) / 2
    slots = np.argsort(-worth, kind="stable")[: min(EXACT_COLUMNS, (worth > 0).sum())].tolist()
    return list(filter(None, (asked.get(slot) or _halving(examples, slot) for slot in slots)))


def _halving(examples: Examples, slot: int) -> Question | None:
    column, cells = examples.rules.schema.columns[slot], examples.values[:, slot]
    cells = cells[~np.isnan(cells)]
    if len(cells) and (count := category_count(column, cells)):
        commonest = np.bincount(cells.astype(np.int64)).argmax()
        routes = tuple(int(index != commonest) for index in range(count))
        return Question(slot, None, routes, 1)
    if not len(cuts := round_cuts(column, cells, np.ones(len(cells)))):
        return None
    cut = cuts[np.abs((cells[:, None] <= cuts).mean(axis=0) - 0.5).argmin()]
    return Question(slot, (float(cut),), (0, 1), 1)


def _as_feature(schema: Schema, slot: int) -> Feature:
    """The solver buys single columns, so a panel's price becomes a fee that its columns share."""
    feature = schema.features[schema.owners[slot]]
    if len(feature.columns) == 1:
        return feature
    fee = feature.price + feature.group_fee
    return replace(feature, price=0.0, group=f"panel {feature.name}", group_fee=fee)
