"""Run one stage of `afa.graph`: load what it needs, run its steps, and store their results."""

import json

from afa import graph
from afa.reading.presets.download import DownloadError
from pipeline.system.failures import TemporaryError
from pipeline.workspace.cell import Cell, history_file


def run(cell: Cell) -> None:
    dataset, steps = cell.dataset(), graph.stages()[cell.stage]
    histories = {}  # a stage with nothing to do leaves these too, as DVC needs an output
    if graph.wanted(steps, dataset.schema, cell.params):
        inputs = cell.results(graph.inputs_of(cell.stage), dataset.schema)
        try:
            results = graph.run_steps(dataset, cell.params, cell.run, steps, inputs)
        except DownloadError as error:  # of pretrained weights
            raise TemporaryError(str(error)) from error
        output = cell.output(steps[0].output)
        for step in steps:
            if step.name in results:
                graph.save_result(step, results[step.name], output.parent / step.path)
        for save in cell.run.by_products:
            save(output)
        histories = cell.run.histories
    top, _, rest = history_file(steps[0]).partition("/")
    path = cell.output(top) / rest
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(histories), encoding="utf-8")
