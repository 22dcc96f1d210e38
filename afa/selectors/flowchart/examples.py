"""The cases that a flowchart learns from, and tidying a chart by them."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.state import STOP
from afa.selectors.flowchart.chart import FEWEST_CASES, MOST_NAMED, Box, Question, Rules

# The policy's probabilities are far less noisy than labels; the labels correct its mistakes.
POLICY_SHARE = 0.5


@dataclass(frozen=True)
class Examples:
    rules: Rules
    values: np.ndarray  # [cases, width]: NaN for what cannot be had
    had: np.ndarray  # [cases, features]: what an order would bring, and so be paid for
    labels: np.ndarray  # [cases]
    targets: np.ndarray  # [cases, classes]: the label, blended with the policy's probabilities
    bought: np.ndarray  # [cases, features]: 1 if the policy did, and a hair less for each wait

    @staticmethod
    def of(policy: Method, cases: Cases) -> "Examples":
        schema, rules = policy.schema, Rules(policy)
        targets = (1 - POLICY_SHARE) * np.eye(len(schema.classes))[cases.labels]
        bought = np.zeros((len(cases), len(schema.features)))
        for batch in batch_slices(schema, len(cases)):
            trace = policy.run(cases[batch], ends_only=True)
            targets[batch] += POLICY_SHARE * trace.probabilities[:, -1]
            rows, steps = np.nonzero(trace.order != STOP)
            bought[batch][rows, trace.order[rows, steps]] = 1 - 1e-4 * steps
        values = rules.obtainable(cases.values)
        had = schema.layout.available(values)
        return Examples(rules, values, had, cases.labels, targets, bought)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        arrays = ("values", "had", "labels", "targets", "bought")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def costs(self, chart: Box, penalties: np.ndarray, before: tuple[int, ...] = ()) -> np.ndarray:
        """Price plus expected penalty [cases], once the features in `before` are ordered."""
        costs, waiting = np.zeros(len(self)), [(chart, np.arange(len(self)), before)]
        while waiting:
            box, rows, ordered = waiting.pop()
            if box.orders:
                price = self.rules.price(ordered, box.orders, self.had[rows])
                costs[rows] += price / UNITS_PER_MONEY
            if box.question is None:
                costs[rows] += self.targets[rows] @ penalties[:, box.decision]
            waiting += [(*part, sum(box.orders, ordered)) for part in box.parted(self.values, rows)]
        return costs


def tidied(chart: Box, examples: Examples, penalties: np.ndarray) -> Box:
    chart = _without_idle_orders(_merged(chart), examples.rules)
    return counted(_with_fallbacks(chart, examples, penalties, ()), examples)


def _merged(box: Box) -> Box:
    """Questions in a row about one column become one box, and so do its equal decisions."""
    if (question := box.question) is None:
        return box
    branches = [_merged(branch) for branch in box.branches]
    follow_ups = {
        index: branch.question
        for index, branch in enumerate(branches)
        if branch.question and branch.question.column == question.column and not branch.orders
    }
    cuts = None
    if question.cuts is not None:
        cuts = sorted({cut for one in (question, *follow_ups.values()) for cut in one.cuts or ()})
    # One value from each range or category, and a missing one.
    samples = [*(range(len(question.routes)) if cuts is None else [*cuts, np.inf]), np.nan]
    cells = np.array(samples, dtype=np.float32)
    ends = [
        branches[index].branches[follow_ups[index].route(cells)[place]]
        if index in follow_ups
        else branches[index]
        for place, index in enumerate(question.route(cells).tolist())
    ]
    distinct = list(dict.fromkeys(ends))
    *routes, missing = map(distinct.index, ends)
    if len(distinct) == 1:
        only = distinct[0]
        return replace(only, orders=box.orders + only.orders) if only.question else only
    if cuts is not None:
        kept = [place for place in range(len(cuts)) if routes[place] != routes[place + 1]]
        cuts, routes = [cuts[place] for place in kept], [routes[place] for place in (*kept, -1)]
    merged = Question(
        question.column, None if cuts is None else tuple(cuts), tuple(routes), missing
    )
    return Box(0, box.orders, merged, tuple(distinct))


def _without_idle_orders(box: Box, rules: Rules) -> Box:
    owners = rules.schema.owners
    read = (int(owners[below.question.column]) for below in box.boxes() if below.question)
    needed = rules.with_required(read)
    orders = (tuple(f for f in features if f in needed) for features in box.orders)
    branches = tuple(_without_idle_orders(branch, rules) for branch in box.branches)
    return replace(box, orders=tuple(filter(None, orders)), branches=branches)


def _with_fallbacks(
    box: Box, examples: Examples, penalties: np.ndarray, before: tuple[int, ...]
) -> Box:
    """Where too few cases lacked a result to show the way: the way that is best if all lack it."""
    if (question := box.question) is None:
        return box
    ordered = sum(box.orders, before)
    branches = tuple(
        _with_fallbacks(branch, examples[rows], penalties, ordered)
        for branch, rows in box.parted(examples.values, np.arange(len(examples)))
    )
    shown = np.isnan(examples.values[:, question.column]).sum() >= FEWEST_CASES
    stands_for_others = (
        question.cuts is None and question.routes.count(question.missing) > MOST_NAMED
    )
    box = replace(box, branches=branches)
    if shown or stands_for_others:
        return box
    values = examples.values.copy()
    values[:, question.column] = np.nan
    lacking = replace(examples, values=values)
    costs = [lacking.costs(branch, penalties, ordered).sum() for branch in branches]
    other = replace(box, question=replace(question, missing=int(np.argmin(costs))))
    # The few that did lack it change branches, and must not leave a decision with too few cases.
    fewest = min(end.cases for end in counted(other, examples).boxes() if not end.branches)
    return other if fewest >= FEWEST_CASES else box


def counted(box: Box, examples: Examples) -> Box:
    box = replace(box, probabilities=tuple(examples.targets.mean(axis=0).round(4).tolist()))
    if box.question is None:
        return replace(box, cases=len(examples), right=int((examples.labels == box.decision).sum()))
    parts = box.parted(examples.values, np.arange(len(examples)))
    lacking = int(np.isnan(examples.values[:, box.question.column]).sum())
    branches = tuple(counted(branch, examples[rows]) for branch, rows in parts)
    return replace(box, branches=branches, knows_missing=lacking >= FEWEST_CASES)
