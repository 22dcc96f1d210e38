"""A start for the search from the exact solver, on the few columns that it can take.

It sees columns that tell nothing until another is known, which no greedy step does. It knows no
page, prerequisite or round, so the search keeps only as much of its tree as those allow.
"""

from dataclasses import replace

import numpy as np

from afa.budgeted.trees.distributions import MISSING, Joint
from afa.budgeted.trees.planning import Known, OptimalPlanner, TreeProblem
from afa.budgeted.trees.table_tree import SMOOTHING
from afa.core.prices import Feature, PriceList
from afa.core.schema import Schema
from afa.protocol.chart import MOST_BOXES, Box, Question
from afa.protocol.examples import Examples
from afa.protocol.questions import category_count, round_cuts

MOST_COLUMNS = 7  # with two outcomes each, 3**7 states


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

    def grow(known: Known) -> Box:
        best = planner.best(planner.gains(known, budget)) if joint.mass(known).any() else None
        if best is None or len(known) >= MOST_BOXES // 2:
            return Box()
        branches = (grow(tuple(sorted((*known, 2 * best + side)))) for side in (0, 1))
        return Box(question=questions[best], branches=tuple(branches))

    return grow(())


def _questions(examples: Examples, found: Box) -> list[Question]:
    schema, asked = examples.rules.schema, dict[int, Question]()
    boxes = [found]
    for box in boxes:  # level by level, so that a column keeps the cut that most cases meet
        boxes += box.branches
        if box.question:
            asked.setdefault(box.question.column, box.question)
    seen = np.maximum(examples.bought.mean(axis=0), schema.price_list.free)[schema.owners]
    worth = seen + np.isin(np.arange(schema.width), list(asked)) / 2
    slots = np.argsort(-worth, kind="stable")[: min(MOST_COLUMNS, (worth > 0).sum())].tolist()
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
