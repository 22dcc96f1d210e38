"""Read a data set, and split it."""

from pathlib import Path

from afa.core.dataset import Dataset
from afa.reading.presets.download import DownloadError
from afa.reading.spec import DatasetSpec
from afa.steps.ingest import load_dataset
from pipeline.system.failures import TemporaryError
from pipeline.workspace import DOWNLOADS
from pipeline.workspace.cell import Cell


def run(cell: Cell) -> None:
    dataset, notes = load_or_download(cell.params.datasets[cell.name], cell.seed, cell.root)
    if cell.seed == cell.params.seeds[0]:  # `afa init` has shown the rest
        for note in (note for note in notes if note.startswith(("Rows: ", "Warning"))):
            print(note)
    dataset.save(cell.output("dataset"))


def load_or_download(spec: DatasetSpec, seed: int, root: Path) -> tuple[Dataset, list[str]]:
    (root / DOWNLOADS).mkdir(parents=True, exist_ok=True)
    try:
        return load_dataset(spec, seed, root, root / DOWNLOADS)
    except DownloadError as error:
        raise TemporaryError(str(error)) from error
