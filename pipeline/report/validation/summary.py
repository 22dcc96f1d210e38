"""A validation in a few lines for the terminal."""

from afa.evaluation.validation.result import Validation
from pipeline.report.validation.wording import Wording

MOST_FLAGS = 8


def summary(validation: Validation) -> str:
    words, figures, flags = Wording(validation), validation.overall.figures, validation.flags
    left_out = f" ({validation.unlabelled:,} without a label left out)" * bool(
        validation.unlabelled
    )
    lines = [f"{words.headline()}.", f"Cases: {validation.overall.cases:,}{left_out}."]
    for key in words.main_figures:
        found = figures[key]
        lines.append(f"  {words.title(key):<22}{words.with_span(key, found) if found else '–'}")
    lines += [validation.target.message] if validation.target else []
    lines += words.comparisons()
    lines += [f"Warning: {flag.message}" for flag in flags[:MOST_FLAGS]]
    if len(flags) > MOST_FLAGS:
        lines.append(f"The report has {len(flags) - MOST_FLAGS:,} more.")
    # A cell of the table must not be able to steer the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
