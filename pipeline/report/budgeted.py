"""The report's plots of the budgeted experiments."""

from matplotlib.figure import Figure

from pipeline.report.plots import half_page
from pipeline.workspace.workspace import Curve, Workspace, read_curves, results_file

COLOURS = {
    "optimal": "#1c2530",
    "round_robin": "#d55e00",
    "uniform_expenditure": "#9aa3ad",
    "random": "#9aa3ad",
    "greedy": "#e6a700",
    "biased_robin": "#009e73",
    "look_ahead": "#0b6bcb",
    "randomised_look_ahead": "#7a5bbd",
    "kg_star": "#7a5bbd",
    "interval_estimation": "#cc79a7",
    "gittins": "#6b4f2a",
}
SIDESTEP = 0.003  # of the axis, between policies, so that their bars can be told apart


def budgeted_figures(workspace: Workspace) -> list[tuple[str, Figure]]:
    figures = []
    for experiment in workspace.params.budgeted.experiments:
        panels = read_curves(results_file(workspace, experiment))
        axes = ("Flips", "Regret") if experiment == "coins" else ("Spent on training", "Error")
        caption = _caption(workspace, experiment)
        figures += [(caption, _plot(panel, curves, *axes)) for panel, curves in panels.items()]
    return figures


def _caption(workspace: Workspace, experiment: str) -> str:
    settings = workspace.params.budgeted
    folds = f"{settings.repeats} × {settings.folds} folds, with every cell at price 1"
    match experiment:
        case "coins":
            return (
                f"Choosing among {settings.coins} coins. Bars are one standard error over "
                f"{settings.coin_trials:,} paired trials; points without bars are exact."
            )
        case "synthetic":
            return (
                "Naive Bayes on generated data, with every cell at price 1. Bars are one standard "
                f"error over {settings.synthetic_trials:,} problems."
            )
        case "heart":
            return (
                f"Both budgets on heart: the best tree that buys at most {settings.case_budget} "
                f"features a case. Bars are one standard error over {folds}."
            )
    return f"Naive Bayes on {experiment}. Bars are one standard error over {folds}."


def _plot(panel: str, curves: dict[str, Curve], spent: str, measure: str) -> Figure:
    figure, axes = half_page()
    most = max(curve[-1]["spent"] for curve in curves.values())
    for position, (policy, curve) in enumerate(curves.items()):
        shift = (position - (len(curves) - 1) / 2) * SIDESTEP * most
        axes.errorbar(
            [point["spent"] + shift * (point["standard_error"] > 0) for point in curve],
            [point["mean"] for point in curve],
            [point["standard_error"] for point in curve],
            label=policy,
            color=COLOURS[policy],
            linestyle="--" if policy == "optimal" else "-",
            linewidth=1.3,
            elinewidth=0.8,
            marker="o",
            markersize=2.5,
        )
    axes.set_title(panel, loc="left")
    axes.set(xlabel=spent, ylabel=measure)
    figure.legend(loc="outside lower center", ncols=2)
    return figure
