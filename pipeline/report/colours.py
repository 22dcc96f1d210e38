"""Each method's colour, in the report and in MLflow."""

from colorsys import hls_to_rgb

from afa.graph import METHODS

BLUE, ORANGE, GREY, INK = "#0b6bcb", "#d55e00", "#9aa3ad", "#1c2530"
# Adaptive methods are cool, what a ward can follow on paper is warm, and controls are dull.
BUILT_IN = {
    "refined": BLUE,
    "stage2": "#9148d6",
    "student": "#00c2a0",
    "stage1": "#56b4e9",
    "exact_tree": "#009e73",
    "naive_bayes": "#7a9e1e",
    "gdfs": "#8fd0b8",
    "dime": "#17becf",
    "eddi": "#23307a",
    "aaco": "#b9a6e8",
    "dqn": "#2f5d1e",
    "fixed_list": ORANGE,
    "stopped_list": "#e6a700",
    "fixed_panel": "#9c1c2b",
    "two_step_list": "#f09aa8",
    "flowchart": "#d12fa0",
    "random": GREY,
    "stage1_long": "#0f6f7a",
    "stage2_random": "#b8b35a",
    "stage2_global": "#5c1a66",
    "oracle": "#6b4f2a",
    "all_features": INK,
    "current_practice": "#5d6975",
}


def _spare(number: int) -> str:
    """For an installed method. Steps of the golden angle never come back to a hue."""
    channels = hls_to_rgb((0.22 + 0.382 * number) % 1, 0.42, 0.7)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


_installed = [name for name in METHODS if name not in BUILT_IN]
COLOURS = BUILT_IN | {name: _spare(number) for number, name in enumerate(_installed)}
