"""Each method's colour, in the report and in MLflow."""

COLOURS = {
    "refined": "#0b6bcb",
    "stage2": "#009e73",
    "stage1": "#8fd0b8",
    "fixed_list": "#d55e00",
    "gdfs": "#cc79a7",
    "dime": "#7a5bbd",
    "exact_tree": "#e6a700",
    "random": "#9aa3ad",
    "oracle": "#6b4f2a",
    "all_features": "#1c2530",
}
