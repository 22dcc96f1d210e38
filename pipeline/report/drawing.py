"""Drawing a flowchart as svg, pdf or png.

Questions run down the left, and decisions leave to the right. So a chart grows taller and never
wider, and a long name wraps and is never cut short.
"""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afa.budgeted.trees.wording import Worded
from afa.core.errors import InputError
from pipeline.system.outputs import checked_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Without dates, so that one tree always gives the same bytes.
FORMATS: dict[str, dict[str, None]] = {
    ".svg": {"Date": None},
    ".pdf": {"CreationDate": None},
    ".png": {},
}
STYLE: dict[Any, Any] = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "afa"}
DOTS_PER_INCH = 130
MAX_LEAVES = 300
# Pale, so that the type stays black on white in a photocopy.
FILLS = ("#d7ecfa", "#fbd5cc", "#e2dcf5", "#f3dcec", "#eadfcf", "#d3efee")
REFERRED = -1  # in place of a decision
ORDER_FILL, REFERRED_FILL = "#e6e9ed", "#fff0b8"

PIXELS_PER_INCH = 96  # the unit of the lengths below
PAGE_WIDTH, PAGE_HEIGHT = 700, 680  # what A4 and Letter both leave to a protocol's chart
TREE_WIDTH, TREE_MARGIN = 1000, 16
TITLE, TEXT, SMALL, LEADING = 13.0, 12.0, 10.0, 1.22
PADDING, GAP, RAIL, INDENT = 5, 6, 14, 26
QUESTIONS_END, ORDERS_END, DECISIONS_START = 0.42, 0.53, 0.72  # as shares of the width
# In ems, of the widest common sans-serif type: an svg cannot know the reader's.
NARROW, WIDE = " \N{NO-BREAK SPACE}iljtfrI.,:;!|'()[]/-", "mwMW@%&#<>=≤+"
LEADS_ON = r"([≤>=]|\(price|\+ fee|\bno) "  # stays on a line with what follows


def checked_drawing(path: Path, inputs: Iterable[Path | str | None]) -> Path:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--draw: {path} must end in .svg, .pdf or .png")
    return checked_output(path, inputs, _is_drawing, "--draw")


def _is_drawing(path: Path) -> bool:
    """Ours are Matplotlib's, but without a date, or as a png at our own resolution."""
    content = path.read_bytes()
    if content.startswith(b"\x89PNG"):
        resolution = b"pHYs" + round(DOTS_PER_INCH / 0.0254).to_bytes(4)
        return b"Matplotlib" in content and resolution in content
    return b"Matplotlib" in content and not (b"<dc:date>" in content or b"/CreationDate" in content)


def rendered(paint: Callable[["Figure"], None], suffix: str) -> bytes:
    import matplotlib  # slow to import, and a study seldom draws
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # SVG keeps it as text
        figure, file, suffix = Figure(), io.BytesIO(), suffix.lower()
        paint(figure)
        figure.savefig(file, format=suffix[1:], dpi=DOTS_PER_INCH, metadata=FORMATS[suffix])
    return file.getvalue()


@dataclass(frozen=True)
class Text:
    lines: tuple[str, ...]
    size: float
    bold: bool = False

    @property
    def height(self) -> float:
        return len(self.lines) * self.size * LEADING


class Drawing:
    """A chart that is laid out. Lengths run from the top left, and names become ids in an svg."""

    def __init__(
        self, chart: Worded, width: float, heading: Sequence[Text] = (), end: float = QUESTIONS_END
    ) -> None:
        self.width, self._questions_end = width, end * width
        self._boxes: dict[str, tuple[float, float, float, float, int | None]] = {}
        self._bands: list[tuple[float, float, float, float, str]] = []
        self._arrows: dict[str, list[tuple[float, float]]] = {}
        self._lines: dict[str, tuple[float, float, str, Text]] = {}
        top = self._write("heading", heading, 0, 0) + 2 * GAP * bool(heading)
        if chart.arrows:
            self.height = self._question(chart, 0, top)
        else:
            self.height = self._box(chart, 0, top, width / 2)

    @staticmethod
    def on_a_page(chart: Worded) -> "Drawing":
        """A wider drawing wraps less, so with long names it can be printed larger."""
        drawings = (
            Drawing(chart, PAGE_WIDTH * 1.1**step, end=end)
            for step in range(12)
            for end in (ORDERS_END, QUESTIONS_END)
        )
        return max(drawings, key=lambda drawing: drawing.scale)

    @property
    def scale(self) -> float:
        """At which it fits the page."""
        return min(PAGE_WIDTH / self.width, PAGE_HEIGHT / self.height)

    def render(self, suffix: str, margin: float = 2) -> bytes:
        return rendered(lambda figure: self._paint(figure, margin), suffix)

    def _question(self, box: Worded, x: float, top: float) -> float:
        """Place a question and all that follows it. Returns the lowest point."""
        right, left, y = self._questions_end, DECISIONS_START * self.width, top
        for result, end in (arrow for arrow in box.arrows if not arrow[1].arrows):
            label = wrap(result, left - right - 20, TEXT)
            height = _height(_texts(end, self.width - left)[1])
            line = y + max(label.height + 3, height / 2)  # the result stands on its arrow
            self._arrow([(right, line), (left, line)], label, right + 6, line - label.height - 2)
            start = line - height / 2
            if len(label.lines) > 1:
                start = max(y, line + PADDING + 2 - height)
            y = self._box(end, left, start, self.width - left) + GAP
        bottom = y = self._box(box, x, top, right - x, least_height=y - GAP - top)
        # The largest branch comes last and is not indented, which keeps the indents few.
        onward = sorted((arrow for arrow in box.arrows if arrow[1].arrows), key=lambda a: a[1].size)
        for position, (result, branch) in enumerate(onward, 1):
            points, inset = [(x + RAIL, bottom)], x
            if position < len(onward):
                inset, y = x + INDENT, y + GAP
                points += [(x + RAIL, y), (inset + RAIL, y)]
            label = wrap(result, left - inset - RAIL - 16, TEXT)
            below = y + label.height + 2 * PADDING
            self._arrow([*points, (inset + RAIL, below)], label, inset + RAIL + 9, y + PADDING + 1)
            y = self._question(branch, inset, below)
        return y

    def _box(self, box: Worded, x: float, y: float, width: float, least_height: float = 0) -> float:
        """Its orders stand in a band at the top, and the way without a result in one below."""
        name, (orders, texts, last) = f"box-{len(self._boxes)}", _texts(box, width)
        above, below = (_height(band) - PADDING if band else 0 for band in (orders, last))
        height, left = max(least_height, above + _height(texts) + below), x + PADDING + 2
        self._boxes[name] = x, y, width, height, box.decision
        if orders:
            self._bands.append((x, y, width, above, ORDER_FILL))
        if box.otherwise:
            self._bands.append((x, y + height - below, width, below, _fill(box.otherwise.decision)))
        middle = y + PADDING + (height + above - below - _height(texts)) / 2
        self._write(f"{name}-order", orders, left, y + PADDING / 2)
        self._write(name, texts, left, middle)
        self._write(f"{name}-otherwise", last, left, y + height - below + PADDING / 2)
        return y + height

    def _arrow(self, points: list[tuple[float, float]], label: Text, x: float, y: float) -> None:
        self._arrows[name := f"arrow-{len(self._arrows)}"] = points
        self._write(name, [label], x, y)

    def _write(self, name: str, texts: Sequence[Text], x: float, y: float) -> float:
        for position, text in enumerate(texts):
            for number, line in enumerate(text.lines):
                baseline = y + text.size * (LEADING * number + 0.95)
                self._lines[f"{name}-{position}-{number}"] = x, baseline, line, text
            y += text.height
        return y

    def _paint(self, figure: "Figure", margin: float) -> None:
        from matplotlib import patches, path

        axes, right, bottom = figure.add_axes((0, 0, 1, 1)), self.width, self.height
        axes.set(xlim=(-margin, right + margin), ylim=(bottom + margin, -margin))
        axes.set_axis_off()
        figure.set_figwidth((right + 2 * margin) / PIXELS_PER_INCH)
        figure.set_figheight((bottom + 2 * margin) / PIXELS_PER_INCH)
        for x, y, width, height, fill in self._bands:
            axes.add_artist(patches.Rectangle((x, y), width, height, fc=fill, lw=0))
        for name, (x, y, width, height, decision) in self._boxes.items():
            shape = "square,pad=0" if decision is None else "round,pad=0,rounding_size=9"
            look: dict[str, Any] = {"fc": _fill(decision), "lw": 0.8, "gid": name}
            axes.add_artist(patches.FancyBboxPatch((x, y), width, height, shape, **look))
        style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 10, "color": "k", "lw": 0.8}
        for name, points in self._arrows.items():
            axes.add_artist(patches.FancyArrowPatch(path=path.Path(points), gid=name, **style))
        for name, (x, y, line, text) in self._lines.items():
            size, weight = text.size * 72 / PIXELS_PER_INCH, "bold" if text.bold else "normal"
            axes.text(x, y, line, size=size, weight=weight, gid=name)


def draw_tree(chart: Worded, heading: str, remark: str, suffix: str) -> bytes:
    if chart.leaves > MAX_LEAVES:
        raise InputError(
            f"The flowchart has {chart.leaves:,} ends and at most {MAX_LEAVES} can be drawn. "
            "Lower the budget or raise the smoothing."
        )
    above = wrap(heading, TREE_WIDTH, 1.2 * TITLE, bold=True), wrap(remark, TREE_WIDTH, TEXT)
    return Drawing(chart, TREE_WIDTH, above).render(suffix, TREE_MARGIN)


def _fill(decision: int | None) -> str:
    if decision is None:
        return "none"
    return REFERRED_FILL if decision == REFERRED else FILLS[decision % len(FILLS)]


def _texts(box: Worded, width: float) -> tuple[list[Text], list[Text], list[Text]]:
    """Of its orders, of the box itself, and of the way without a result."""
    inner, end = width - 2 * PADDING - 4, box.otherwise
    detail = [wrap(box.detail, inner, SMALL)] if box.detail else []
    return (
        [wrap(order, inner, TEXT) for order in box.orders],
        [wrap(box.title, inner, TITLE, bold=True), *detail],
        [wrap(f"No result: {end.title} ({end.detail})", inner, SMALL + 1)] if end else [],
    )


def _height(texts: list[Text]) -> float:
    return sum(text.height for text in texts) + 2 * PADDING


def wrap(text: str, width: float, size: float, bold: bool = False) -> Text:
    """Breaks after a space or an underscore, and within a word that no line could hold."""
    room, lines = width / size / (1.14 if bold else 1), [""]
    text = re.sub(r"[\x00-\x20\x7f-\x9f\ud800-\udfff]+", " ", text)
    text = re.sub(LEADS_ON, "\\1\N{NO-BREAK SPACE}", text)
    for word in re.findall(r"[^ _]*[ _]|[^ _]+", text):
        for piece in [word] if _ems(word) <= room else word:
            if lines[-1] and _ems((lines[-1] + piece).rstrip(" ")) > room:
                lines.append("")
            lines[-1] += piece
    return Text(tuple(lines), size, bold)


def _ems(text: str) -> float:
    return sum(map(_letter_ems, text))


def _letter_ems(letter: str) -> float:
    if letter in NARROW:
        return 0.39
    if letter.isascii() and letter not in WIDE:
        return 0.76 if letter.isupper() else 0.63
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.25
    return 0.75 if letter.islower() and letter not in WIDE else 1.0
