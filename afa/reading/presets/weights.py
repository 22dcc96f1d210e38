"""Downloading pretrained weights, which torch would do without a timeout."""

import hashlib
import tempfile
from pathlib import Path, PurePosixPath

from afa.reading.presets.download import FAILED_DOWNLOAD, WRONG_CHECKSUM, DownloadError, download


def fetch_weights(url: str, hub: Path) -> None:
    """Put the file at `url` where torch looks for it. `hub` is `torch.hub.get_dir()`."""
    target = hub / "checkpoints" / PurePosixPath(url).name
    if target.is_file():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        try:
            partial = download(url, Path(folder) / target.name)
            _check_name(partial)
        except FAILED_DOWNLOAD as error:
            raise DownloadError(
                f"Could not download the pretrained weights ({error}). Save {url} as {target}, "
                "or set classifier.backbone.pretrained to false."
            ) from error
        partial.replace(target)


def _check_name(path: Path) -> None:
    """torchvision ends a file's name with the start of its SHA-256."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if not digest.startswith(path.stem.rpartition("-")[2]):
        raise ValueError(WRONG_CHECKSUM)
