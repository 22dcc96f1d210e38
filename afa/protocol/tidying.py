"""From the search's two-way tree to the chart that is drawn."""

from dataclasses import replace

import numpy as np

from afa.protocol.chart import FEWEST_CASES, MOST_NAMED, Box, Question
from afa.protocol.examples import Examples
from afa.protocol.ordering import Rules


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
    if len(distinct) == 1 and not box.orders:
        return distinct[0]
    if len(distinct) == 1 and distinct[0].question is None:
        return distinct[0]
    if len(distinct) == 1:
        return replace(distinct[0], orders=box.orders + distinct[0].orders)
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
