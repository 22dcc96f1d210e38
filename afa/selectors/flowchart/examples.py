"""The cases that a flowchart learns from, and tidying a chart by them."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.state import STOP
from afa.metrics.intervals import bounded_mean
from afa.selectors.flowchart.chart import FEWEST_CASES, Box, Question
from afa.selectors.flowchart.rules import Path, Rules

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

    @property
    def seen(self) -> np.ndarray:  # [width]: the share of cases for which the policy has a column
        schema = self.rules.schema
        return np.maximum(self.bought.mean(axis=0), schema.price_list.free)[schema.owners]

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
    chart = _merged(chart)
    if chart.question is None and (placed := examples.rules.place(Path(), frozenset())):
        chart = replace(chart, orders=placed[0])  # what is mandatory
    chart = _with_fallbacks(chart, examples, penalties, ())
    return with_counts(_without_idle_orders(chart, examples.rules), examples)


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
    read = [below.question.column for below in box.boxes() if below.question]
    slots = rules.schema.slots
    below = {f for one in box.boxes() for features in one.orders for f in features}
    useful = [*rules.mandatory, *(f for f in below if np.isin(slots[f], read).any())]
    needed = slots[list(rules.with_required(useful))]  # a panel may stand in for a prerequisite
    orders = (tuple(f for f in some if np.isin(slots[f], needed).any()) for some in box.orders)
    branches = tuple(_without_idle_orders(branch, rules) for branch in box.branches)
    return replace(box, orders=tuple(filter(None, orders)), branches=branches)


def _with_fallbacks(
    box: Box, examples: Examples, penalties: np.ndarray, before: tuple[int, ...]
) -> Box:
    """A missing result gets a decision of its own, unless it is shown to do well further on."""
    if (question := box.question) is None:
        return box
    ordered, branches = sum(box.orders, before), list(box.branches)
    referral = Box(_safe_class(examples), referred=True)
    lacking = examples[np.isnan(examples.values[:, question.column])]
    way = branches[question.missing]
    if way.question is None:
        way = Box(int((lacking.targets @ penalties).sum(axis=0).argmin()))
    if not _is_shown(way, referral.decision, lacking, penalties, ordered):
        way = referral
    if question.missing not in question.routes:
        branches[question.missing] = way
    elif way.question is None:
        question, branches = replace(question, missing=len(branches)), [*branches, way]
    box = replace(box, question=question, branches=tuple(branches))
    branches = [
        _with_fallbacks(branch, examples[rows], penalties, ordered)
        if len(rows) >= FEWEST_CASES
        else referral
        for branch, rows in box.parted(examples.values, np.arange(len(examples)))
    ]
    return replace(box, branches=tuple(branches))


def _safe_class(examples: Examples) -> int:
    """The positive one of two. Of more, the likeliest of those whose worst penalty is least."""
    schema = examples.rules.schema
    if schema.is_binary:
        return schema.positive_class
    worst = schema.penalty_matrix.max(axis=0)
    return int(np.where(worst == worst.min(), examples.targets.sum(axis=0), -1).argmax())


def _is_shown(
    way: Box, safe: int, cases: Examples, penalties: np.ndarray, ordered: tuple[int, ...]
) -> bool:
    """Whether, beyond chance, `cases` cost less this way than with the safe decision; or, if
    that is the way, than with the next best.
    """
    if len(cases) < FEWEST_CASES:
        return False
    cases = replace(cases, targets=np.eye(len(penalties))[cases.labels])
    others = cases.targets @ penalties  # [cases, decisions]
    rival = safe
    if way == Box(safe):
        rival = next(one for one in others.sum(axis=0).argsort().tolist() if one != safe)
    ends = [end.decision for end in way.boxes() if end.question is None]
    possible = penalties[:, [rival]] - penalties[:, ends]
    gains = others[:, rival] - cases.costs(way, penalties, ordered)
    return bounded_mean(gains, min(possible.min(), gains.min()), possible.max()).low > 0


def with_counts(box: Box, examples: Examples, above: np.ndarray | None = None) -> Box:
    """With each box's cases. One that too few reach keeps the probabilities `above` it."""
    shares, is_counted = above, above is None or len(examples) >= FEWEST_CASES
    if shares is None or is_counted:
        shares = examples.targets.mean(axis=0)
    parts = box.parted(examples.values, np.arange(len(examples)))
    branches = tuple(with_counts(branch, examples[rows], shares) for branch, rows in parts)
    if box.referred:  # a policy decides by its probabilities, so they lean just far enough
        sure = np.eye(len(shares))[box.decision]
        leaning = shares + np.linspace(0, 1, 101)[:, None] * (sure - shares)
        decided = examples.rules.schema.task.decide(leaning.round(4).astype(np.float32))
        shares = leaning[(decided == box.decision).argmax()]
    box = replace(box, branches=branches, probabilities=tuple(shares.round(4).tolist()))
    if branches or not is_counted:
        return box
    return replace(box, cases=len(examples), right=int((examples.labels == box.decision).sum()))
