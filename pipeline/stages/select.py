"""Choose a method on held-out cases, and save it with all that `evaluate` is to test."""

from afa import graph
from afa.models.images.backbone import move_networks
from afa.policy import Policy
from afa.steps.select import choose, selection
from afa.storage.parts import save_part
from pipeline.workspace.cell import CROSS_FITTED, Cell


def run(cell: Cell) -> None:
    dataset, steps = cell.dataset(), graph.stages()[cell.stage]
    inputs = cell.results(graph.inputs_of(cell.stage), dataset.schema)
    move_networks(inputs, cell.run.device)
    results = graph.run_steps(dataset, cell.params, cell.run, steps, inputs)
    choice = choose(dataset, results, cell.params.evaluate, cell.seed)
    selected = selection(choice)
    Policy(selected.saved, selected.chosen).save(cell.output("policy"))
    save_part(selected, cell.output("selection"))
    folder = cell.output(CROSS_FITTED)
    if parts := choice.candidates[choice.chosen].cross_fitted:
        save_part(parts, folder)
    else:  # DVC does not keep an empty folder
        folder.mkdir()
        (folder / "none").touch()
