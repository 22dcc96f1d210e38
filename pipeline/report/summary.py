"""The result of a finished run in a few lines, for the terminal."""

import shlex
import shutil
import textwrap

from afa.metrics.results import Evaluation
from pipeline.report import printable
from pipeline.report.recommendation import Recommendation
from pipeline.workspace.workspace import Workspace


def summary(workspace: Workspace) -> str:
    """Of each data set's first seed, in the words of the report's first page."""
    width = min(shutil.get_terminal_size().columns, 100)
    cells = [cell for cell in workspace.cells() if cell.seed == workspace.params.seeds[0]]
    lines = []
    for cell in cells:
        words = Recommendation(Evaluation.load(cell.folder))
        lines += ["", *textwrap.wrap(f"{cell.name}: {words.headline}.", width)]
        for paragraph in (" ".join(words.opening()), *words.warnings()):
            lines += textwrap.wrap(paragraph, width, initial_indent="  ", subsequent_indent="  ")
        lines.append(f"  Policy ({words.evaluation.chosen}): {cell.folder / 'policy'}")
    lines += ["", f"Report: {workspace.data / 'report.html'}"]
    if cells:
        lines.append(f"Try a case: afa serve {shlex.quote(str(cells[0].folder / 'policy'))}")
    return "\n".join(map(printable, [*lines, "Your own data: afa init --help"]))
