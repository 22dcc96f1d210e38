"""Read a data set, and split it."""

from afa.sources.download import DownloadError
from afa.sources.loading import load_dataset
from pipeline.cell import Cell
from pipeline.failures import TemporaryError


def run(cell: Cell) -> None:
    spec, downloads = cell.params.datasets[cell.name], cell.root / ".afa" / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    try:
        dataset, notes = load_dataset(spec, cell.seed, cell.root, downloads)
    except DownloadError as error:
        raise TemporaryError(str(error)) from error
    if cell.seed == cell.params.seeds[0]:
        print(*notes, sep="\n")
    dataset.save(cell.output("dataset"))
