"""Run one stage of `afa.graph`: load what it needs, run its steps, and store their results."""

from afa import graph
from afa.reading.presets.download import DownloadError
from pipeline.system.failures import TemporaryError
from pipeline.workspace.cell import Cell, history_file


def run(cell: Cell) -> None:
    dataset, steps = cell.dataset(), graph.stages()[cell.stage]
    # A stage with nothing to do still leaves its history, which DVC needs as an output.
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
    history = history_file(steps[0])
    top, _, rest = history.partition("/")
    cell.write_histories(cell.output(top) / rest)
