"""Each method's colour, in the report and in MLflow."""

from itertools import cycle

from afa.choosing.selection import EVERYTHING, FIXED_LIST, STOPPED_LIST
from afa.graph import METHODS

BLUE, GREY, INK = "#0b6bcb", "#9aa3ad", "#1c2530"
ADAPTIVE = (BLUE, "#7a5bbd", "#cc79a7", "#56b4e9", "#009e73", "#8fd0b8")

# Later methods build on earlier ones, and get the stronger colours.
_adaptive = [name for name, spec in reversed(METHODS.items()) if spec.adapts and not spec.control]
_controls = [name for name, spec in METHODS.items() if spec.control]
COLOURS = {
    **dict(zip(_adaptive, cycle(ADAPTIVE))),
    **dict(zip(_controls, cycle((GREY, "#6b4f2a")))),
    FIXED_LIST: "#d55e00",
    STOPPED_LIST: "#e6a700",
    EVERYTHING: INK,
}
