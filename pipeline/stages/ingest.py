"""Read a data set, and split it."""

from pipeline.workspace.cell import Cell
from pipeline.workspace.downloads import load_or_download


def run(cell: Cell) -> None:
    dataset, notes = load_or_download(cell.params.datasets[cell.name], cell.seed, cell.root)
    if cell.seed == cell.params.seeds[0]:
        print(*notes, sep="\n")
    dataset.save(cell.output("dataset"))
