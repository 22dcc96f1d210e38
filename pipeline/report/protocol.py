"""The page of `afa protocol`: its flowchart in the data's own words, its rules, and how it did."""

from collections.abc import Sequence

from afa.budgeted.trees.flowchart import Worded, counted, describe, money, percent
from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Label
from afa.metrics.formats import PERCENT, formats_for
from afa.metrics.intervals import Interval
from afa.selectors.flowchart.chart import (
    MOST_NAMED,
    Box,
    Comparison,
    Path,
    Protocol,
    Question,
    Rules,
)
from pipeline.report import fill
from pipeline.report.drawing import Drawing

WRITER = "afa protocol"

NO_RESULT = "no result"
LONGEST_LABEL = 24  # a longer name is left to the heading

HEADER = ("Protocol", "Policy", "Protocol − policy")
UNTESTED = (
    "Not tested: there were no test cases, so its spend and error are unknown. The shares in the "
    "boxes are from training, and flatter it. To test it, add --table with new labelled cases."
)


def render(
    protocol: Protocol, drawing: Drawing, policy: Method, identity: str, remarks: Sequence[str] = ()
) -> str:
    """One self-contained page."""
    svg = drawing.render(".svg").decode().partition("<svg")[2]
    return fill(
        "protocol.html",
        writer=WRITER,
        protocol=protocol,
        schema=policy.schema,
        svg=f'<svg aria-label="Flowchart" preserveAspectRatio="xMidYMin"{svg}',
        limits=_limits(protocol.chart, policy),
        header=HEADER,
        rows=protocol.tested and table(protocol.tested, policy),
        cautions=cautions(protocol.chart, protocol.tested, policy),
        aim=_aim(policy),
        identity=identity,
        remarks=remarks,
    )


def worded(chart: Box, policy: Method) -> Worded:
    return _worded(chart, Rules(policy), Path())


def _worded(box: Box, rules: Rules, path: Path) -> Worded:
    schema = rules.schema
    if box.question is None:
        label = f"{schema.label} = " if len(schema.label) <= LONGEST_LABEL else ""
        detail = f"true of {percent(box.right / box.cases)} of {box.cases:,} in training"
        return Worded(
            f"Decide {label}{schema.classes[box.decision]}", detail=detail, decision=box.decision
        )
    orders: list[str] = []
    for features in box.orders:
        after = rules.after(path, (features,))
        verb = "Then order" if orders else "Order"
        verb = f"Round {after.rounds}: order" if rules.rounds else verb
        price = money((after.spent - path.spent) / UNITS_PER_MONEY)
        names = ", ".join(_feature_name(rules, feature) for feature in features)
        orders.append(f"{verb} {names}" + f" (price {price})" * schema.priced)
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
    text = describe(column, question.cuts, outcomes)
    if question.cuts is None and takes_missing and len(outcomes) > MOST_NAMED:
        text = "any other"
    return f"{text}, or {NO_RESULT}" if takes_missing else text


def table(tested: Comparison, policy: Method) -> list[list[str]]:
    """Each row is a name, then a cell for each of `HEADER`."""
    schema, rows = policy.schema, []
    names = {
        "spend": "Mean spend" if schema.priced else "Mean tests ordered",
        "error": "Wrong decisions",
        "sensitivity": f"Sensitivity for {_positive(policy)}",
        "specificity": "Specificity",
        "cost": "Spend plus penalty",
    }
    amounts = formats_for(schema.budget, None)["mean_spend"]
    for key, figure in tested.figures.items():
        form = amounts if key in ("spend", "cost") else PERCENT
        both = (form.full(Interval(*span)) for span in (figure.protocol, figure.policy))
        rows.append([names[key], *both, form.difference.full(Interval(*figure.difference))])
    return rows


def _positive(policy: Method) -> Label:
    return policy.schema.classes[policy.schema.positive_class]


def _limits(chart: Box, policy: Method) -> str:
    schema, rules = policy.schema, Rules(policy)
    most, cap = money(rules.dearest(chart, Path()) / UNITS_PER_MONEY), money(policy.budget)
    text = f"The dearest path costs {most}; the cap is {cap}."
    if not schema.priced:
        text = f"The longest path orders {most} of at most {cap} tests."
    if rules.rounds:
        text += f" A case has at most {counted(rules.rounds, 'round')} of orders."
    if any(feature.group_fee for feature in schema.features):
        text += f" Prices include shared fees, paid once a {'round' if rules.rounds else 'case'}."
    return text


def _aim(policy: Method) -> str:
    schema = policy.schema
    if policy.stop.sensitivity and schema.sensitivity:
        return (
            f"It aims at a sensitivity of {100 * schema.sensitivity:g}% for {_positive(policy)}, "
            "and cannot promise it."
        )
    if schema.penalties is None:
        return "It aims at few wrong decisions, and then at a low spend."
    if len(schema.classes) > 2:
        return "It aims at the least spend plus the policy's penalties for wrong decisions."
    positive, penalties = schema.positive_class, schema.penalty_matrix
    miss, alarm = penalties[positive, 1 - positive], penalties[1 - positive, positive]
    return (
        f"It aims at the least spend plus penalty: {money(miss)} for a miss, and {money(alarm)} "
        "for a false alarm."
    )


def cautions(chart: Box, tested: Comparison | None, policy: Method) -> list[str]:
    found = [] if tested else [UNTESTED]
    if policy.schema.caveat:
        found.append(policy.schema.caveat)
    if chart.question is None:
        found.append("No chart that fits a page did better than one decision for every case.")
    if tested is None:
        return found
    if tested.remark:
        found.append(tested.remark)
    target, caught = policy.schema.sensitivity, tested.figures.get("sensitivity")
    if target and caught and caught.protocol[0] < target:
        found.append(
            f"On the test cases its sensitivity for {_positive(policy)} is below the "
            f"{100 * target:g}% aimed at."
        )
    if target:
        if "specificity" in tested.figures and tested.figures["specificity"].difference[2] < 0:
            found.append(
                "It raises more false alarms than the policy, beyond what chance explains."
            )
    elif "cost" in tested.figures:
        if tested.figures["cost"].difference[1] > 0:
            found.append(
                "With penalties it costs more than the policy, beyond what chance explains."
            )
    elif tested.figures["error"].difference[1] > 0:
        found.append("It is wrong more often than the policy, beyond what chance explains.")
    return found
