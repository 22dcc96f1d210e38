"""What `afa evaluate` shows: a page for a committee, and a summary for the terminal."""

import json
from pathlib import Path
from typing import Any

from afa.core.layouts import Column
from afa.metrics.drift import ColumnSummary, written_value
from afa.metrics.flags import named_class
from afa.metrics.formats import PERCENT, formats_for
from afa.metrics.validation import Validation
from pipeline.report import fill, plots, printable
from pipeline.report.baselines import against
from pipeline.system.outputs import write_whole

# Near the start of both of its files. A training run's results have the same names.
WRITER = "afa evaluate"
# Each figure's title and meaning. {} is the class to catch.
FIGURES = {
    "auroc": ("AUROC", "how often a case with {} is rated above one without; 0.5 is chance"),
    "sensitivity": ("Sensitivity", "of cases with {}, the share flagged"),
    "specificity": ("Specificity", "of the other cases, the share not flagged"),
    "ppv": ("Positive predictive value", "of flagged cases, the share with {}"),
    "npv": ("Negative predictive value", "of cases not flagged, the share without {}"),
    "prevalence": ("Prevalence", "of all cases, the share with {}"),
    "accuracy": ("Accuracy", "of all cases, the share decided rightly"),
    "brier": ("Brier score", "mean squared error of the probabilities; 0 is perfect"),
    "observed_to_expected": (
        "Observed to expected",
        "1 is ideal; above it the probabilities are too low, and below it too high",
    ),
    "calibration_slope": (
        "Calibration slope",
        "1 is ideal; below it the predictions are too extreme, and above it too cautious",
    ),
    "net_benefit": (
        "Net benefit",
        "cases caught, less false alarms weighed by the odds of the policy’s threshold, per case",
    ),
    "net_benefit_everyone": ("Net benefit of flagging everyone", "flagging no one gives 0"),
    "r2": ("R²", "the share of the variance that is explained; the mean outcome scores 0"),
    "rmse": ("RMSE", "root mean squared error"),
    "mae": ("MAE", "mean absolute error"),
    "bias": ("Bias", "the mean prediction, less the mean outcome"),
    "coverage": ("Coverage", "the share of cases within their 90% interval"),
    "mean_width": ("Mean width", "of those intervals"),
    "flagged": ("Flagged", "of all cases, the share decided as {}"),
    "mean_prediction": ("Mean prediction", "of all cases"),
    "alerts": ("Alerts", "of all cases, the share with a critical or far-out result"),
    "mean_spend": ("Mean spend", "per case"),
    "mean_cost": ("Price plus penalty", "spend and the penalties for errors, per case"),
    "mean_cost_untested": (
        "Penalty without tests",
        "if everyone got the one decision that costs least on this table",
    ),
    "mean_saving": ("Saving", "the penalty without tests, less the policy’s price plus penalty"),
}
MOST_CATEGORIES = 3
MOST_FLAGS = 8


class Findings:
    """A validation in words."""

    def __init__(self, found: Validation) -> None:
        self.validation = found
        self.positive = "" if found.positive is None else named_class(found.schema, found.positive)
        # Rows that the policy trained on flatter it, so the others' figures come first.
        self.leading = found.new_rows or found.overall
        self.formats = formats_for(found.schema.budget, found.schema.numbers)
        self.baselines = against(found.baselines, self.formats, found.support)

    @property
    def main_figures(self) -> list[str]:
        """Those that the terminal and the tables of subgroups lead with."""
        keys = ["r2", "rmse", "mae", "coverage", "auroc", "sensitivity", "specificity", "brier"]
        keys += ["mean_spend", "mean_cost", "alerts"]
        if self.validation.label is None:
            keys += ["flagged", "mean_prediction"]
        elif len(self.validation.schema.classes) > 2:
            keys.insert(0, "accuracy")
        return [key for key in keys if key in self.validation.overall.figures]

    def title(self, key: str) -> str:
        if key == "mean_spend" and not self.validation.schema.priced:
            return "Mean number of tests"
        if key == "sensitivity" and self.positive:
            return f"Sensitivity for {self.positive}"
        return FIGURES[key][0]

    def meaning(self, key: str) -> str:
        return FIGURES[key][1].format(self.positive)

    def figure(self, key: str) -> str:
        return self.formats[key].full(self.leading.figures[key])

    def headline(self) -> str:
        found, start = self.validation, "The"
        if found.label is None:
            return "Without outcomes, this shows only what the policy spent and decided"
        if found.new_rows:
            start = f"On the {found.new_rows.cases:,} cases that it did not train on, the"
        elif found.trained_on:
            start = "On cases that it trained on, the"
        return f"{start} {self._finding()}"

    def _finding(self) -> str:
        figures = self.leading.figures
        if coverage := figures.get("coverage"):
            held = f"intervals held {PERCENT(coverage.value)} of cases"
            if not (error := figures["mae"]):
                return f"policy’s {held}"
            off = self.formats["mae"](error.value)
            return f"policy was off by {off} on average, and its {held}"
        findings = []
        if caught := figures.get("sensitivity"):
            findings.append(f"caught {PERCENT(caught.value)} of cases with {self.positive}")
        if cleared := figures.get("specificity"):
            whom = "the others" if caught else f"cases without {self.positive}"
            findings.append(f"cleared {PERCENT(cleared.value)} of {whom}")
        if not findings and (accuracy := figures["accuracy"]):
            findings.append(f"decided {PERCENT(accuracy.value)} of cases rightly")
        return f"policy {' and '.join(findings)}"

    def comparisons(self) -> list[str]:
        """How the policy stands against doing without it."""
        figures, sentences = self.leading.figures, []
        if (area := figures.get("auroc")) and area.low <= 0.5:
            sentences.append(f"It does not clearly beat chance: AUROC {self.figure('auroc')}.")
        if (fit := figures.get("r2")) and fit.low <= 0:
            sentences.append(f"It does not clearly beat the mean: R² {self.figure('r2')}.")
        if saving := figures.get("mean_saving"):
            verdict = "does not clearly cost more or less than"
            if saving.low > 0 or saving.high < 0:
                verdict = "costs less than" if saving.low > 0 else "costs more than"
            sentences.append(
                f"Counting prices and penalties, it {verdict} the best single decision for "
                f"everyone, untested: the saving is {self.figure('mean_saving')} a case."
            )
        return sentences

    def per_thousand(self) -> list[tuple[str, list[str]]]:
        """Rows of: the policy, flagging everyone, and flagging no one. Needs a positive class."""
        found, positive = self.leading, self.validation.positive
        shares = 1000 * found.confusion / found.cases
        caught, positives = shares[positive, positive], shares[positive].sum()
        alarms, others = shares[:, positive].sum() - caught, 1000 - positives
        spend = found.figures["mean_spend"]
        assert spend is not None
        rows = {
            "Caught": (caught, positives, 0),
            "Missed": (positives - caught, 0, positives),
            "False alarms": (alarms, others, 0),
            "Rightly cleared": (others - alarms, 0, others),
            "Spend" if self.validation.schema.priced else "Tests": (1000 * spend.value, 0, 0),
        }
        return [(name, [_count(count) for count in counts]) for name, counts in rows.items()]

    def column_values(self, column: Column, summary: ColumnSummary) -> str:
        if summary.quantiles:
            low, median, high = (written_value(column, value) for value in summary.quantiles)
            return f"{median} ({low} to {high})"
        shares = sorted((summary.categories or {}).items(), key=lambda pair: -pair[1])
        shown = [f"{name} {share:.0%}" for name, share in shares if share]
        return ", ".join(shown[:MOST_CATEGORIES] + ["…"] * (len(shown) > MOST_CATEGORIES)) or "–"


def render(validation: Validation, table_name: str, pilot: Any = None) -> str:
    moved = {name for name, drift in (validation.columns or {}).items() if drift.moved}
    with plots.report_style():
        return fill(
            "validation.html",
            writer=WRITER,
            found=validation,
            words=Findings(validation),
            table_name=table_name,
            pilot=pilot,
            moved=[column for column in validation.schema.columns if column.name in moved],
            steady=[column for column in validation.schema.columns if column.name not in moved],
            plots=plots,
        )


def write_evaluation(
    found: Validation, table_name: str, report: Path, metrics: Path, pilot: Any = None
) -> None:
    """`pilot` has the agreement with clinicians, if the table came from a log."""
    agreement = {"pilot": pilot.metrics()} if pilot else {}
    figures = json.dumps(
        {"written_by": WRITER, **found.metrics(), **agreement}, indent=1, allow_nan=False
    )
    write_whole(report, render(found, table_name, pilot).encode(errors="replace"))
    write_whole(metrics, figures + "\n")


def summary(validation: Validation) -> str:
    words, flags = Findings(validation), validation.flags
    lines = [f"{words.headline()}.", f"Cases: {words.leading.cases:,}."]
    if validation.unlabelled:
        lines[-1] += f" Left out for lack of a label: {validation.unlabelled:,}."
    width = max(len(words.title(key)) for key in words.main_figures) + 2
    lines += [f"  {words.title(key):<{width}}{words.figure(key)}" for key in words.main_figures]
    for name, figures in words.leading.classes.items() if validation.label is None else ():
        lines.append(f"  Decided as {name}: {PERCENT.full(figures['flagged'])}")
    lines += validation.remarks
    lines += [validation.target.message] if validation.target else []
    lines += words.comparisons()
    lines += [line for one in words.baselines for line in one.lines()]
    lines += [f"Warning: {flag.message}" for flag in flags[:MOST_FLAGS]]
    if len(flags) > MOST_FLAGS:
        lines.append(f"The report has {len(flags) - MOST_FLAGS:,} more.")
    return "\n".join(map(printable, lines))


def _count(count: float) -> str:
    """A rare miss must not be rounded to none."""
    return f"{count:.1g}" if 1e-6 < count < 1 else f"{count:z,.0f}"
