"""What the page says of the protocol's rules, and of how it did."""

from afa.budgeted.trees.flowchart import counted, money
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Label
from afa.metrics.formats import PERCENT, formats_for
from afa.metrics.intervals import Interval
from afa.selectors.flowchart.chart import Box, Comparison, Path, Rules

HEADER = ("Protocol", "Policy", "Protocol − policy")
UNTESTED = (
    "Not tested: there were no test cases, so its spend and error are unknown. The shares in the "
    "boxes are from training, and flatter it. To test it, add --table with new labelled cases."
)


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


def limits(chart: Box, policy: Method) -> str:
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


def aim(policy: Method) -> str:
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
