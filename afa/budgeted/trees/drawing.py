"""Drawing a flowchart from left to right, so that a larger tree only grows taller."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from afa.budgeted.trees.flowchart import UNAVAILABLE, Box
from afa.core.errors import InputError

# Without dates, so that one tree always gives the same bytes.
FORMATS: dict[str, dict[str, None]] = {
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
    ".png": {},
}
MAX_LEAVES = 300
STYLE: dict[Any, Any] = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "afa"}
INK, LINES = "#1c2530", "#66717d"
DECISION_COLOURS = ("#d7ecfa", "#fde0c8", "#d5f0e3", "#f3dcec", "#f7f0c4", "#e2dcf5")
# In inches, and in characters of a line.
BOX_WIDTH, ARROW_WIDTH, STUB, LINE, GAP, HEADER = 2.1, 1.75, 0.14, 0.16, 0.14, 0.95
TITLE_LETTERS, RESULT_LETTERS = 23, 21


def draw(chart: Box, heading: str, remark: str, suffix: str) -> bytes:
    """The contents of a file with one of the `FORMATS` as its suffix."""
    if chart.leaves > MAX_LEAVES:
        raise InputError(
            f"The flowchart has {chart.leaves:,} ends and at most {MAX_LEAVES} can be drawn. "
            "Lower the budget or raise the smoothing."
        )
    return render(lambda: _Drawing(chart, heading, remark).figure, suffix)


def render(make: Callable[[], Figure], suffix: str) -> bytes:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # SVG keeps it as text
        file, suffix = io.BytesIO(), suffix.lower()
        make().savefig(file, format=suffix[1:], dpi=130, metadata=FORMATS[suffix])
    return file.getvalue()


class _Drawing:
    def __init__(self, chart: Box, heading: str, remark: str) -> None:
        self.figure = Figure()
        self._axes = self.figure.add_axes((0, 0, 1, 1))
        self._right = max(7.0, 0.095 * len(heading), 0.065 * len(remark))
        self._axes.text(0, GAP, heading, size=11, weight="bold", va="top", color=INK)
        self._axes.text(0, GAP + 0.27, f"{remark}\n{UNAVAILABLE}", size=8.5, va="top", color=LINES)
        _, bottom = self._place(chart, "", 0.0, HEADER)
        self._axes.set(xlim=(-0.2, self._right + 0.2), ylim=(bottom + GAP, 0))
        self._axes.set_axis_off()
        self.figure.set_size_inches(self._right + 0.4, bottom + GAP)

    def _place(self, box: Box, result: str, left: float, top: float) -> tuple[float, float]:
        """Draw a box, the arrow into it and all that follows. Returns its middle and the end."""
        axes, right = self._axes, left + BOX_WIDTH
        title = textwrap.wrap(box.title, TITLE_LETTERS)
        words = textwrap.wrap(re.sub("([≤>]) ", "\\1\xa0", result), RESULT_LETTERS)
        details = [box.detail, box.evidence] if box.evidence else [box.detail]
        height = LINE * (len(title) + len(details)) + GAP
        top += max(0.0, LINE * len(words) - height / 2)  # the result is written above the arrow
        middle, bottom = top + height / 2, top + height + GAP
        if box.branches:
            middles, below = [], top
            for branch_result, branch in box.branches:
                centre, below = self._place(branch, branch_result, right + ARROW_WIDTH, below)
                middles.append(centre)
            middle = max(middle, (middles[0] + middles[-1]) / 2)
            bottom = max(below, middle + height / 2 + GAP)
            ends = min(middle, middles[0]), max(middle, middles[-1])
            axes.plot([right, right + STUB], [middle] * 2, [right + STUB] * 2, ends, c=LINES, lw=1)
        colour = "white" if box.branches else DECISION_COLOURS[box.decision % len(DECISION_COLOURS)]
        shape = "square,pad=0" if box.branches else "round,pad=0,rounding_size=0.12"
        corner = left, middle - height / 2
        axes.add_patch(FancyBboxPatch(corner, BOX_WIDTH, height, shape, fc=colour, ec=INK, lw=0.9))
        centred: dict[str, Any] = {"ha": "center", "va": "center", "color": INK}
        x = left + BOX_WIDTH / 2
        axes.text(
            x, middle - LINE * len(details) / 2, "\n".join(title), size=9, weight="bold", **centred
        )
        axes.text(x, middle + LINE * len(title) / 2 + 0.02, "\n".join(details), size=8, **centred)
        if result:
            start = left - ARROW_WIDTH + STUB
            style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "shrinkA": 0}
            axes.add_patch(FancyArrowPatch((start, middle), (left, middle), color=LINES, **style))
            axes.text(start + 0.06, middle - 0.03, "\n".join(words), size=8.5, va="bottom", c=INK)
        self._right = max(self._right, right)
        return middle, bottom
