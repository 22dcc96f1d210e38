"""Where the boxes go: questions run down the left, and decisions leave to the right.

So a chart grows taller and never wider, and a long name wraps and is never cut short.
"""

import re
import unicodedata
from dataclasses import dataclass, field

from pipeline.report.protocol.wording import Worded

# In CSS pixels, at 96 to the inch.
PAGE_WIDTH, PAGE_HEIGHT = 700, 680  # what A4 and Letter both leave to the chart
TITLE, TEXT, SMALL, LEADING = 13.0, 12.0, 10.0, 1.22
PADDING, GAP, RAIL, INDENT = 5, 6, 14, 26
QUESTIONS_END, DECISIONS_START = 0.42, 0.69  # as shares of the width
# In ems, of the widest common sans-serif type: the page cannot know the reader's.
NARROW, WIDE = " \N{NO-BREAK SPACE}iljtfrI.,:;!|'()[]/-", "mwMW@%&#<>=≤+"


@dataclass(frozen=True)
class Text:
    lines: tuple[str, ...]
    size: float
    bold: bool = False

    @property
    def height(self) -> float:
        return len(self.lines) * self.size * LEADING


@dataclass(frozen=True)
class Frame:
    x: float
    y: float
    width: float
    height: float
    decision: int | None
    texts: list[tuple[float, float, Text]]  # each with its left and top


@dataclass(frozen=True)
class Arrow:
    points: list[tuple[float, float]]
    label: tuple[float, float, Text]


@dataclass
class Drawing:
    width: float
    height: float = 0.0
    frames: list[Frame] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    @property
    def scale(self) -> float:
        """At which it fits the page."""
        return min(PAGE_WIDTH / self.width, PAGE_HEIGHT / self.height)


def lay_out(chart: Worded) -> Drawing:
    """A wider drawing wraps less, so with long names it can be printed larger."""
    drawings = [Drawing(PAGE_WIDTH * 1.1**step) for step in range(12)]
    for drawing in drawings:
        if chart.arrows:
            drawing.height = _place(drawing, chart, 0, 0)
        else:
            texts = _texts(chart, drawing.width / 2)
            drawing.height = _height(texts)
            _frame(drawing, chart, texts, 0, 0, drawing.width / 2, drawing.height)
    return max(drawings, key=lambda drawing: drawing.scale)


def _place(drawing: Drawing, box: Worded, x: float, top: float) -> float:
    """Draw a question and all that follows it. Returns the lowest point."""
    right, left = QUESTIONS_END * drawing.width, DECISIONS_START * drawing.width
    y = top
    for result, end in (arrow for arrow in box.arrows if not arrow[1].arrows):
        label, texts = wrap(result, left - right - 20, TEXT), _texts(end, drawing.width - left)
        line = y + max(label.height + 3, _height(texts) / 2)  # the result stands on its arrow
        corner = max(y, line + PADDING + 2 - _height(texts)), line - _height(texts) / 2
        start = corner[0] if len(label.lines) > 1 else corner[1]
        _frame(drawing, end, texts, left, start, drawing.width - left, _height(texts))
        points = [(right, line), (left, line)]
        drawing.arrows.append(Arrow(points, (right + 6, line - label.height - 2, label)))
        y = start + _height(texts) + GAP
    texts = _texts(box, right - x)
    bottom = y = max(y - GAP, top + _height(texts))
    _frame(drawing, box, texts, x, top, right - x, bottom - top)
    # The largest branch comes last and is not indented, which keeps the indents few.
    onward = sorted((arrow for arrow in box.arrows if arrow[1].arrows), key=lambda a: a[1].size)
    for position, (result, branch) in enumerate(onward, 1):
        points, inset = [(x + RAIL, bottom)], x
        if position < len(onward):
            inset, y = x + INDENT, y + GAP
            points += [(x + RAIL, y), (inset + RAIL, y)]
        label = wrap(result, left - inset - RAIL - 16, TEXT)
        below = y + label.height + 2 * PADDING
        points.append((inset + RAIL, below))
        drawing.arrows.append(Arrow(points, (inset + RAIL + 9, y + PADDING + 1, label)))
        y = _place(drawing, branch, inset, below)
    return y


def _texts(box: Worded, width: float) -> list[Text]:
    inner = width - 2 * PADDING - 4
    orders = [wrap(order, inner, TEXT) for order in box.orders]
    detail = [wrap(box.detail, inner, SMALL)] if box.detail else []
    return [*orders, wrap(box.title, inner, TITLE, bold=True), *detail]


def _height(texts: list[Text]) -> float:
    return sum(text.height for text in texts) + 2 * PADDING


def _frame(
    drawing: Drawing, box: Worded, texts: list[Text], x: float, y: float, width: float, tall: float
) -> None:
    placed, top = [], y + PADDING + (tall - _height(texts)) / 2
    for text in texts:
        placed.append((x + PADDING + 2, top, text))
        top += text.height
    drawing.frames.append(Frame(x, y, width, tall, box.decision, placed))


def wrap(text: str, width: float, size: float, bold: bool = False) -> Text:
    """Breaks after a space or an underscore, and within a word that no line could hold."""
    room, lines = width / size / (1.14 if bold else 1), [""]
    text = re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", text)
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
