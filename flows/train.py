"""The flow that does what `afa run` does."""

from typing import Any

from prefect import flow
from prefect.states import State

from flows.runner.run_workspace import chosen_params, current_home, link_inputs, run_folder
from flows.runner.stages import CELL_COLUMNS, Dvc, publish_results, run_graph, without_tracebacks
from pipeline.workspace.params import Seed


@flow
@without_tracebacks
def train(
    datasets: tuple[str, ...] = (), seeds: tuple[Seed, ...] = (), overrides: tuple[str, ...] = ()
) -> State[Any]:
    """Train and evaluate whatever is out of date.

    Args:
        datasets: Names from params.yaml, or presets. Empty for all in params.yaml.
        seeds: Empty for those in params.yaml.
        overrides: For this run only, each as in stage2.tables.epochs=40
    """
    home = current_home()
    with run_folder(home.root, "train", datasets, seeds, overrides) as root:
        document = chosen_params(home, overrides, datasets, seeds)
        link_inputs(root, home.root, document)
        rows, failed = run_graph(Dvc(root), document)
        folders = {"Report": root / "data" / "report.html", "Policies": root / "policies"}
        return publish_results(
            "train", CELL_COLUMNS, [row.columns() for row in rows], folders, failed
        )
