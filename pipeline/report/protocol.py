"""The page of `afa protocol`: its flowchart in the data's own words, its rules, and how it did."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from statistics import mode

import numpy as np

from afa.budgeted.trees.wording import Worded, counted, describe, money, percent
from afa.core.layouts import Column
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Label, Schema
from afa.metrics.formats import PERCENT, formats_for
from afa.metrics.intervals import Interval
from afa.running.alerts import rules_in_words
from afa.selectors.flowchart.chart import MOST_NAMED, Box, Comparison, Protocol, Question
from afa.selectors.flowchart.rules import Path, Rules
from pipeline.report import fill
from pipeline.report.drawing import REFERRED, Drawing

WRITER = "afa protocol"

NO_RESULT = "no result"
LONGEST_LABEL = 24  # a longer name is left to the heading

HEADER = ("Protocol", "Policy", "Protocol − policy")
CLEARLY = "beyond what chance explains"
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
        rules=_rules(protocol.chart, policy.schema),
        limits=_limits(protocol.chart, policy),
        header=HEADER[:1] if is_the_policy(protocol.tested, policy) else HEADER,
        rows=protocol.tested and table(protocol.tested, policy),
        cautions=cautions(protocol.chart, protocol.tested, policy),
        aim=_aim(policy),
        identity=identity,
        today=date.today(),
        remarks=remarks,
    )


def worded(chart: Box, policy: Method) -> Worded:
    """The first colour is calm: it goes to the negative class of two, or to the commonest."""
    schema = policy.schema
    colours = np.argsort(chart.probabilities or np.zeros(len(schema.classes)))[::-1].tolist()
    if schema.is_binary:
        colours = [1 - schema.positive_class, schema.positive_class]
    return _worded(chart, Rules(policy), Path(), colours)


def _worded(box: Box, rules: Rules, path: Path, colours: list[int]) -> Worded:
    schema = rules.schema
    orders: list[str] = []
    for features in box.orders:
        after = rules.after(path, (features,))
        verb = "Then order" if orders else "Order"
        verb = f"Round {after.rounds}: order" if rules.rounds else verb
        names = ", ".join(_feature_name(rules, feature) for feature in features)
        orders.append(f"{verb} {names}" + _bill(rules, features, after.spent - path.spent))
        path = after
    if box.question is None:
        label = f"{schema.label} = " if len(schema.label) <= LONGEST_LABEL else ""
        decision = f"{label}{schema.classes[box.decision]}"
        if box.referred:
            return Worded("Ask a clinician", detail=f"until then, {decision}", decision=REFERRED)
        detail = f"true of {percent(box.right / box.cases)} of {box.cases:,} in training"
        return Worded(decision, tuple(orders), detail, colours.index(box.decision))
    column, end = schema.columns[box.question.column], box.otherwise
    name = f"{column.name} (first number)" if column.form == "first_of_pair" else column.name
    arrows = tuple(
        (_arrow(column, box.question, index), _worded(branch, rules, path, colours))
        for index, branch in enumerate(box.branches)
        if not (end and index == box.question.missing)
    )
    otherwise = _worded(end, rules, path, colours) if end else None
    return Worded(f"Read {name}", tuple(orders), arrows=arrows, otherwise=otherwise)


def _bill(rules: Rules, features: tuple[int, ...], units: int) -> str:
    own = int(rules.prices.prices[list(features)].sum())
    fees = f" + fee {money((units - own) / UNITS_PER_MONEY)}" if units > own else ""
    return f" (price {money(own / UNITS_PER_MONEY)}{fees})" if rules.schema.priced else ""


def _feature_name(rules: Rules, feature: int) -> str:
    name = rules.schema.features[feature].name
    needs = [one.column or one.required for one in rules.schema.requirements if one.feature == name]
    notes = [f"only with a result for {' and '.join(needs)}"] * bool(needs)
    notes += [f"only if {one.text}" for one in rules.schema.conditions if one.feature == name]
    return name + "".join(f" [{note}]" for note in notes)


def _rules(chart: Box, schema: Schema) -> list[str]:
    """Those about a test that the chart orders, or that is free."""
    met = schema.price_list.free.copy()
    met[[f for box in chart.boxes() for features in box.orders for f in features]] = True
    names = {feature.name for feature, is_met in zip(schema.features, met, strict=True) if is_met}
    columns = tuple(
        column for column, is_met in zip(schema.columns, schema.shown(met), strict=True) if is_met
    )
    conditions = tuple(one for one in schema.conditions if one.feature in names)
    return rules_in_words(replace(schema, columns=columns, conditions=conditions))


def _arrow(column: Column, question: Question, branch: int) -> str:
    outcomes = [outcome for outcome, route in enumerate(question.routes) if route == branch]
    takes_missing = question.missing == branch
    if not outcomes:
        return NO_RESULT
    if len(outcomes) == len(question.routes):
        return "any result"
    text = describe(column, question.cuts, outcomes)
    if question.cuts is None and len(outcomes) > MOST_NAMED and branch == mode(question.routes):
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


def is_the_policy(tested: Comparison | None, policy: Method) -> bool:
    figures = tested.figures.values() if tested else ()
    return hasattr(policy.selector, "chart") and all(f.protocol == f.policy for f in figures)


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
    fees = {feature.group: feature.group_fee for feature in schema.features if feature.group_fee}
    if listed := ", ".join(f"{group} {money(fee)}" for group, fee in fees.items()):
        text += f" Fees, paid once a {'round' if rules.rounds else 'case'}: {listed}."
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
    if not chart.probabilities:
        found.append(
            "An earlier release made this chart, and may have guessed where “no result” leads. "
            "Ask a clinician in such a case, or train the policy again."
        )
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
            found.append(f"It raises more false alarms than the policy, {CLEARLY}.")
    elif "cost" in tested.figures:
        if tested.figures["cost"].difference[1] > 0:
            found.append(f"With penalties it costs more than the policy, {CLEARLY}.")
    elif tested.figures["error"].difference[1] > 0:
        found.append(f"It is wrong more often than the policy, {CLEARLY}.")
    return found
