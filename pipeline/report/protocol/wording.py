"""A flowchart in the data's own names and units."""

from dataclasses import dataclass
from itertools import groupby

from afa.budgeted.trees.flowchart import money, percent
from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.reading.cells.encoding import decode_value
from afa.selectors.flowchart.chart import MOST_NAMED, Box, Path, Question, Rules

NO_RESULT = "no result"
SPACE = "\N{NO-BREAK SPACE}"  # a sign stays on its number's line
LONGEST_LABEL = 24  # a longer name is left to the heading


@dataclass(frozen=True)
class Worded:
    """A box, whose `title` is the column to read or the decision."""

    title: str
    orders: tuple[str, ...] = ()
    detail: str = ""
    decision: int | None = None
    arrows: tuple[tuple[str, "Worded"], ...] = ()

    @property
    def size(self) -> int:
        return 1 + sum(box.size for _, box in self.arrows)


def worded(chart: Box, policy: Method) -> Worded:
    return _worded(chart, Rules(policy), Path())


def _worded(box: Box, rules: Rules, path: Path) -> Worded:
    schema = rules.schema
    if box.question is None:
        label = f"{schema.label} ={SPACE}" if len(schema.label) <= LONGEST_LABEL else ""
        detail = f"true of {percent(box.right / box.cases)} of {box.cases:,} in training"
        return Worded(f"Decide {label}{schema.classes[box.decision]}", (), detail, box.decision)
    orders: list[str] = []
    for features in box.orders:
        after = rules.after(path, (features,))
        verb = "Then order" if orders else "Order"
        verb = f"Round {after.rounds}: order" if rules.rounds else verb
        price = money((after.spent - path.spent) / UNITS_PER_MONEY)
        names = ", ".join(_feature_name(rules, feature) for feature in features)
        orders.append(f"{verb} {names}" + f" (price{SPACE}{price})" * schema.priced)
        path = after
    column = schema.columns[box.question.column]
    name = f"{column.name} (first number)" if column.form == "first_of_pair" else column.name
    arrows = tuple(
        (_arrow(column, box.question, index), _worded(branch, rules, path))
        for index, branch in enumerate(box.branches)
    )
    return Worded(f"{name}?", tuple(orders), arrows=arrows)


def _feature_name(rules: Rules, feature: int) -> str:
    name = rules.schema.features[feature].name
    needs = [one.column or one.required for one in rules.schema.requirements if one.feature == name]
    return f"{name} [only with a result for {' and '.join(needs)}]" if needs else name


def _arrow(column: Column, question: Question, branch: int) -> str:
    outcomes = [outcome for outcome, route in enumerate(question.routes) if route == branch]
    takes_missing = question.missing == branch
    if not outcomes:
        return NO_RESULT
    if len(outcomes) == len(question.routes):
        return "any result"
    if question.cuts is not None:
        text = _ranges(column, question, branch)
    elif takes_missing and len(outcomes) > MOST_NAMED:
        text = "any other"
    else:
        text = " or ".join(decode_value(column, outcome) for outcome in outcomes)
    return f"{text}, or{SPACE}no{SPACE}result" if takes_missing else text


def _ranges(column: Column, question: Question, branch: int) -> str:
    edges = ["", *(_value(column, cut) for cut in question.cuts or ()), ""]
    above, up_to = ("after ", "up to ") if column.kind == "date" else (f">{SPACE}", f"≤{SPACE}")
    ranges = []
    for route, run in groupby(range(len(question.routes)), question.routes.__getitem__):
        places = list(run)
        low, high = edges[places[0]], edges[places[-1] + 1]
        if route == branch:
            ranges.append(" and ".join([above + low] * bool(low) + [up_to + high] * bool(high)))
    return " or ".join(ranges) + (f" {column.unit}" if column.unit else "")


def _value(column: Column, cut: float) -> str:
    if column.form == "hours":
        return "{}:{:02}".format(*divmod(round(cut * 60), 60))
    return decode_value(column, cut)
