"""The flow for the experiments on learning under a budget. It trains no data set."""

from typing import Any

from prefect import flow
from prefect.states import State

from afa.budgeted.settings import Experiment
from flows.runner.run_workspace import (
    chosen_params,
    current_home,
    narrowed,
    run_folder,
    with_params,
)
from flows.runner.stages import (
    FIRST,
    Dvc,
    failures,
    publish_results,
    retrying_task,
    run_stages,
    without_tracebacks,
)
from pipeline.system.outputs import write_whole
from pipeline.workspace.params import validate_params
from pipeline.workspace.workspace import Workspace, read_curves, results_file

COLUMNS = ("Experiment", "Problem", "Policy", "Spent", "Regret or error", "Standard error")
REPORT = "budgeted.html"
SIMULATIONS = ("coins", "synthetic")  # the experiments that need no data


@flow
@without_tracebacks
def budgeted(
    experiments: tuple[Experiment, ...] = (), overrides: tuple[str, ...] = ()
) -> State[Any]:
    """Run the experiments on coins and on budgeted learning.

    Args:
        experiments: Empty for those in params.yaml, or else coins and synthetic.
        overrides: For this run only, each as in budgeted.purchases=200
    """
    home = current_home()
    with run_folder(home.root, "budgeted", experiments, overrides) as root:
        document = chosen_params(home, overrides)
        datasets = list(document["datasets"])
        listed = validate_params(document).budgeted.experiments
        chosen = dict.fromkeys(experiments or listed or SIMULATIONS)
        document = narrowed(document, datasets, list(chosen))
        with_params(root, document)
        stages = {name: f"budgeted@{name}" for name in chosen}
        dvc = Dvc(root)
        states = run_stages(dvc, dvc.graph(), [FIRST, *stages.values()])

        finished = [name for name, stage in stages.items() if states[stage].is_completed()]
        workspace = with_params(root, narrowed(document, datasets, finished))
        if finished:
            upstream = [states[stages[name]] for name in finished]
            for step in (report, track):
                states[step.name] = step(workspace, wait_for=upstream, return_state=True)
        folders = {"Report": workspace.data / REPORT} if finished else {}
        return publish_results(
            "budgeted", COLUMNS, _last_points(workspace), folders, failures(states)
        )


# DVC's own `report` and `track` need every data set trained. Their imports take seconds, so
# these two make them only when they run.
@retrying_task
def report(workspace: Workspace) -> None:
    from pipeline.report.budgeted import budgeted_figures
    from pipeline.report.page import render
    from pipeline.report.plots import report_style

    with report_style():
        write_whole(workspace.data / REPORT, render([], budgeted_figures(workspace)))


@retrying_task
def track(workspace: Workspace) -> None:
    from pipeline.tracking.runs import budgeted_records, connected, sync

    with connected(workspace) as client:
        for record in budgeted_records(workspace):
            sync(client, workspace, record)


def _last_points(workspace: Workspace) -> list[list[object]]:
    rows = []
    for experiment in workspace.params.budgeted.experiments:
        for panel, curves in read_curves(results_file(workspace, experiment)).items():
            for policy, (*_, last) in curves.items():
                figures = [f"{last[key]:.4f}" for key in ("mean", "standard_error")]
                rows.append([experiment, panel, policy, last["spent"], *figures])
    return rows
