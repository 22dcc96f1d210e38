"""The result of a finished run in a few lines, for the terminal."""

import shlex
import shutil
import textwrap

from afa.metrics.results import Evaluation
from pipeline.report.recommendation import Recommendation
from pipeline.workspace.workspace import Workspace


def summary(workspace: Workspace) -> str:
    """Of each data set's first seed, in the words of the report's first page."""
    lines, width = [], min(shutil.get_terminal_size().columns, 100)
    for cell in workspace.cells():
        if cell.seed != workspace.params.seeds[0]:
            continue
        words = Recommendation(Evaluation.load(cell.folder))
        lines += ["", textwrap.fill(f"{cell.name}: {words.headline}.", width)]
        for paragraph in (" ".join(words.opening()), *words.warnings()):
            lines += textwrap.wrap(paragraph, width, initial_indent="  ", subsequent_indent="  ")
        lines.append(f"  Policy ({words.evaluation.chosen}): {cell.folder / 'policy'}")
    lines += ["", f"Report: {workspace.data / 'report.html'}"]
    for cell in workspace.cells()[:1]:
        lines.append(f"Try a case: {shlex.join(['afa', 'serve', str(cell.folder / 'policy')])}")
    return "\n".join([*lines, "Your own data: afa init --help"])
