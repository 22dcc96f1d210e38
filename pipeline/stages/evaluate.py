"""Score what `select` has settled on the test cases."""

from functools import partial

from afa.choosing.selection import Selection
from afa.graph import CLASSIFIER, RANKINGS, SEQUENCES
from afa.metrics.results import DETAILS_FILE
from afa.models.images.backbone import move_networks
from afa.steps.evaluate import Evaluator
from afa.steps.sequences import hit_rate
from afa.storage.parts import load_part
from pipeline.workspace.cell import Cell


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    inputs = cell.results([CLASSIFIER, RANKINGS, SEQUENCES], dataset.schema)
    selection = load_part(cell.folder / "selection", dataset.schema, Selection)
    move_networks([inputs, selection], cell.run.device)
    opening = inputs[SEQUENCES.name].opening
    evaluation = Evaluator(
        dataset,
        selection,
        inputs[CLASSIFIER.name],
        hit_rate=partial(hit_rate, dataset.schema, inputs[RANKINGS.name], opening),
        settings=cell.params.evaluate,
        progress=True,
    ).evaluate(cell.output("traces.parquet"))
    evaluation.write_metrics(cell.output("metrics.json"))
    evaluation.write_curves(cell.output("curves.csv"))
    evaluation.write_details(cell.output(DETAILS_FILE))
