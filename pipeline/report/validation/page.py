"""A validation's page, with its calibration plot and decision curve."""

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from afa.choosing.selection import FIXED_LIST
from afa.metrics.validation import Validation
from pipeline.report.colours import BLUE, COLOURS, INK
from pipeline.report.plots import data_url, report_style
from pipeline.report.validation.wording import Wording

POLICY, EVERYONE, REFERENCE = BLUE, COLOURS[FIXED_LIST], INK
SIZE = (4.4, 4.0)  # legible at a phone's width


def render(validation: Validation, table_name: str) -> str:
    """One self-contained page."""
    packages = ("pipeline.report.validation", "pipeline.report")  # the second has report.css
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with report_style():
        calibration = data_url(calibration_plot(validation)) if validation.calibration else None
        curve = data_url(decision_curve_plot(validation)) if validation.decision_curve else None
    moved = {name for name, drift in (validation.columns or {}).items() if drift.moved}
    return environment.get_template("validation.html").render(
        found=validation,
        words=Wording(validation),
        table_name=table_name,
        moved=[column for column in validation.schema.columns if column.name in moved],
        steady=[column for column in validation.schema.columns if column.name not in moved],
        calibration_plot=calibration,
        decision_curve_plot=curve,
    )


def calibration_plot(validation: Validation) -> Figure:
    stated, observed, low, high = np.array(
        [
            (point.stated, point.observed.value, point.observed.low, point.observed.high)
            for point in validation.calibration
        ]
    ).T
    numbers = validation.schema.numbers
    figure, axes = _canvas(in_percent=not numbers)
    ends = [min(low.min(), stated.min()), max(high.max(), stated.max())] if numbers else [0, 1]
    axes.plot(ends, ends, color=REFERENCE, linewidth=1, linestyle="--", label="ideal")
    reach = [observed - low, high - observed]
    axes.errorbar(stated, observed, reach, fmt="o-", color=POLICY, lw=1, ms=4, label="policy")
    figure.legend(loc="outside upper center", ncols=2)
    if numbers:
        axes.set(xlabel="Prediction", ylabel="Observed mean")
        return figure
    # A rare outcome would otherwise leave every point in one corner.
    limits = np.array([-0.02, 1.02]) * min(1, 1.15 * max(high.max(), stated.max()))
    axes.set(xlim=limits, ylim=limits, xlabel="Stated probability")
    axes.set_ylabel("Share decided rightly" if validation.positive is None else "Share that had it")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def decision_curve_plot(validation: Validation) -> Figure:
    thresholds, benefit, low, high, everyone = np.array(
        [
            (p.threshold, p.policy.value, p.policy.low, p.policy.high, p.everyone.value)
            for p in validation.decision_curve
        ]
    ).T
    figure, axes = _canvas()
    axes.fill_between(thresholds, low, high, color=POLICY, alpha=0.15, linewidth=0)
    axes.plot(thresholds, benefit, color=POLICY, label="policy")
    axes.plot(thresholds, everyone, color=EVERYONE, linewidth=1.2, label="flag everyone")
    axes.axhline(0, color=REFERENCE, linewidth=1, linestyle="--", label="flag no one")
    own = validation.overall.figures.get("net_benefit")
    if own and validation.threshold:
        axes.plot(validation.threshold, own.value, "o", color=REFERENCE, label="its threshold")
    top = 1.1 * max(high[0], everyone[0], 0.01)
    bottom = min(-0.25 * top, 1.2 * own.value if own else 0)
    axes.set(xlim=(0, 1), ylim=(bottom, top), xlabel="Threshold probability", ylabel="Net benefit")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _canvas(in_percent: bool = True) -> tuple[Figure, Axes]:
    figure = Figure(figsize=SIZE, layout="constrained")
    axes = figure.subplots()
    if in_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    return figure, axes
