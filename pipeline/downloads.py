"""Loading a data set in a stage, where a failed download is worth a retry."""

from pathlib import Path

from afa.dataset import Dataset
from afa.sources.download import DownloadError
from afa.sources.loading import load_dataset
from afa.sources.spec import DatasetSpec
from pipeline.failures import TemporaryError
from pipeline.folders import DOWNLOADS


def load_or_download(spec: DatasetSpec, seed: int, root: Path) -> tuple[Dataset, list[str]]:
    (root / DOWNLOADS).mkdir(parents=True, exist_ok=True)
    try:
        return load_dataset(spec, seed, root, root / DOWNLOADS)
    except DownloadError as error:
        raise TemporaryError(str(error)) from error
